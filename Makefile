# Short names for the tasks of run.py.
PYTHON ?= python3
DATA ?= ../shared/data

.PHONY: demo install test lint benchmark

demo install test lint:
	$(PYTHON) run.py $@

benchmark:
	$(PYTHON) run.py benchmark "$(DATA)"
