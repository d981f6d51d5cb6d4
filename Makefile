PYTHON ?= python3
BIN := .venv/bin
PACKAGES := hooks pairing dispatcher channels host
# Strict mode installs a tree of links, one for each file, under build/. Editors can follow only that kind.
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --config-settings editable_mode=strict
LIST_FILES := find $(PACKAGES) -name __pycache__ -prune -o -type f ! -name '.*' ! -name '*~' -print | LC_ALL=C sort
RECORD_LINKS := $(BIN)/python -m compileall -q build/__editable__.* && $(LIST_FILES) > build/linked

.PHONY: run test lint bench docs FORCE
.NOTPARALLEL:

run: .venv/run build/linked
	@$(BIN)/replylane run

test: .venv/dev build/linked
	$(BIN)/pytest -q -rs -n 5 --every-hook

lint: .venv/dev build/linked
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports

bench: .venv/dev build/linked
	$(BIN)/python -m bench

docs: .venv/dev build/linked
	$(BIN)/python docs/generate_hooks.py
	$(BIN)/python docs/generate_config.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) 'setuptools>=77' --editable .
	@$(RECORD_LINKS)
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@$(RECORD_LINKS)
	@touch $@ .venv/run

# Links anew when a file was added, moved or deleted. That needs no network.
build/linked: FORCE | .venv/run
	@$(LIST_FILES) | cmp -s - $@ || { $(INSTALL) --no-deps --no-build-isolation --editable . && $(RECORD_LINKS); }
