PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-quick lint benchmarks pins

install: .venv/installed

.venv/installed: pyproject.toml infra/constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dvcray needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint infra/constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/dvcray demo

test: install
	$(BIN)/pytest

test-quick: install
	$(BIN)/pytest -m 'not ray'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: install
	$(BIN)/python -m benchmarks $(ARGS)

# Records the versions in .venv. A local suffix, as in torch's `+cpu`, would tie them to one build.
pins:
	$(BIN)/pip list --format freeze --exclude dvcray --exclude pip | sed 's/+.*//' > infra/constraints.txt
