PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data

.PHONY: demo install test lint benchmark

demo: .venv/base-installed
	$(BIN)/flawlens demo

install: .venv/all-installed

test: .venv/all-installed
	$(BIN)/pytest -q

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
	$(BIN)/pip install --quiet -e ".[train,dev]"
	touch $@ .venv/base-installed
