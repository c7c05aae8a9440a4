PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data

.PHONY: demo install test lint benchmark

demo: .venv/base-installed
	$(BIN)/flawlens demo

install: .venv/all-installed

test: .venv/all-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

lint: .venv/all-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/base-installed
	$(BIN)/python benchmarks/speed.py "$(DATA)"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/all-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e ".[train,serve,cluster,dev]"
	touch $@ .venv/base-installed
