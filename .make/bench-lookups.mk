# `make bench-lookups` runs bench/lookups.c, which needs no GPU. ARGS are its arguments.

$(BUILD)/bench/lookups: | $(BUILD)/tests/scripted-worker

.PHONY: bench-lookups
bench-lookups:
	@$(SETUP) install build test
	+@$(AGAIN) -s all $(BUILD)/bench/lookups
	@$(BUILD)/bench/lookups $(ARGS)
