# The tests that pytest runs: of the Python package, the manual's examples, installing and watching. They
# use the sanitized programs. `make check-python [SUITES=FOLDERS] [K=WORDS]` runs them alone.

SUITES ?= python tests/artifacts tests/libraries tests/manual tests/package tests/sharing \
          tests/fp8 tests/watch tests/wheel tests/wrong_defaults
PYTEST_ENV = ATDB_TEST_BUILD='$(abspath $(BUILD))/sanitized' PYTHONDONTWRITEBYTECODE=1 \
             PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
             ATDB_TEST_CUDA_INCLUDE='$(abspath $(CUDA_INCLUDE))' \
             ATDB_TEST_CC='$(CC) -fsanitize=address,undefined -isystem $(abspath $(CUDA_INCLUDE))'

.PHONY: check-python
check-python:
	@$(SETUP) install build test python-test $(if $(filter tests/watch,$(SUITES)),watch-test)
	+@$(SANITIZED) -s all standin $(BUILD)/sanitized/tests/scripted-worker
	@$(PYTEST_ENV) PYTEST_ADDOPTS="$(if $(K),-k '$(K)')" .make/run-tests.sh $(SUITES)

# Real PyTorch on the CPU, and real Triton. Each version takes some 6 GB, so CI leaves this out.
# TORCHES names versions, which are installed, or Python environments that have one.
TORCHES ?= 2.11.0 latest

$(FETCHED)/torch-%/bin/python:
	@$(SETUP) install venv
	python3 -m venv $(@D)/.. && $(@D)/pip install -q numpy torch$(if $(filter-out latest,$*),==$*)

torch_python = $(if $(findstring /,$(1)),$(1),$(abspath $(FETCHED))/torch-$(1))/bin/python

.PHONY: test-frameworks
test-frameworks:
	+@$(AGAIN) -s $(foreach t,$(TORCHES),$(if $(findstring /,$(t)),,$(FETCHED)/torch-$(t)/bin/python)) all
	+@ATDB_TEST_PYTHONS='$(foreach t,$(TORCHES),$(call torch_python,$(t)))' TEST_LIMIT_S=6000 \
	    $(AGAIN) -s check-python SUITES=tests/frameworks
