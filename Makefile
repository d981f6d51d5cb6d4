PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
COMPILE := $(BIN)/python -m compileall -q hooks pairing dispatcher channels host

.PHONY: run test lint bench docs

run: .venv/run
	@$(BIN)/replylane run

test: .venv/dev
	$(BIN)/pytest -q -rs -n 4 --every-hook

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python -m bench

docs: .venv/dev
	$(BIN)/python docs/generate_hooks.py
	$(BIN)/python docs/generate_config.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@$(COMPILE)
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@$(COMPILE)
	@touch $@ .venv/run
