PYTHON ?= python3
CONDA ?= micromamba
BIN := .venv/bin
PARALLEL ?= --numprocesses 2 --dist loadfile
TESTS ?= not cluster
WEED := .venv/programs/bin/weed
# Modules are compiled as they are first used, which is far fewer than pip would compile.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-quick test-cluster cluster lint benchmarks pins

install: .venv/installed

.venv/installed: pyproject.toml infra/constraints.txt examples/dvcray-example/pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dvcray needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint infra/constraints.txt --editable '.[dev]' --editable examples/dvcray-example
	touch $@

demo: install
	$(BIN)/dvcray demo

test: install
	$(BIN)/pytest $(PARALLEL) -m '$(TESTS)'

test-quick: install
	$(BIN)/pytest $(PARALLEL) -m 'not ray and not cluster'

test-cluster: install $(WEED)
	$(BIN)/pytest -m cluster

cluster: install $(WEED)
	$(BIN)/python infra/local_cluster.py dvcray-cluster

$(WEED):
	@mkdir -p .venv
	@command -v $(CONDA) >/dev/null || { echo "SeaweedFS and Compose come from conda-forge: install micromamba, or pass CONDA=conda"; exit 1; }
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/.venv/programs --override-channels --channel conda-forge seaweedfs=4.18 docker-compose

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: install
	$(BIN)/python -m benchmarks $(ARGS)

# Records the versions in .venv. A local suffix, as in torch's `+cpu`, would tie them to one build.
pins:
	$(BIN)/pip list --format freeze --exclude dvcray --exclude dvcray-example --exclude pip | sed 's/+.*//' > infra/constraints.txt
