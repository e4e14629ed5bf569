# `make screenshot` makes the manual's picture of the dashboard, from the shipped map.

.PHONY: screenshot
screenshot:
	@$(SETUP) install build watch-test screenshot
	+@$(AGAIN) -s all
	ATDB_TEST_BUILD='$(abspath $(BUILD))' PYTHONPATH=python:python/tests $(VENV)/python -B \
	    tests/watch/screenshot.py bench/maps/h100.atdb docs/dashboard.png
