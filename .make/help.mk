# `make help` prints the manual's table of targets, so that there is only one list of them.

.PHONY: help
help:
	@sed -nE '/^\| `make/{s/\[([^]]*)\]\([^)]*\)/\1/g; s/`//g; s/^\| (.*) \| (.*) \|$$/\1\n    \2/p}' \
	    docs/building.md
