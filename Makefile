# Every target does its own set-up, in virtual environments inside this folder.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
# Python compiles the few modules that get imported, which is quicker than pip compiling them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-python test-r test-versions test-lowest test-newest lint docs readme studies-quick

demo: .venv/.installed
	$(BIN)/icon-stats demo

test: test-python test-r

# One BLAS thread for each test process. The rpy2 tests run with R, in test-r.
test-python: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --quiet \
		--ignore tests/rbridge --ignore icon_stats/rbridge

test-r:
	bash r-wrapper/tools/check.sh

# The demo and the quick tests, in new environments at both ends of the supported versions.
# PyTorch is left out, and a FutureWarning in the demo is an error.
NEWEST_PYTHON ?=
QUICK := tests/release tests/shares tests/core tests/data \
	tests/baselines/test_probes.py tests/results --ignore tests/data/layers/test_tensors.py
LOWEST := import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'])

test-versions: test-lowest test-newest

test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	$(call quick-tests,.venv-lowest,$$($(PYTHON) -c "$(LOWEST)" | sed 's/>=/==/g'))

test-newest:
	$(if $(NEWEST_PYTHON),$(NEWEST_PYTHON) -m venv --clear .venv-newest,\
		micromamba create --yes --quiet --prefix ./.venv-newest --channel conda-forge python pip)
	$(call quick-tests,.venv-newest)

define quick-tests
	$(1)/bin/python -m pip install --quiet --no-compile --editable ".[stats]" pytest patsy polars $(2)
	$(1)/bin/python -W error::FutureWarning -m icon_stats demo --out $(1)/icon-demo.html
	OMP_NUM_THREADS=1 $(1)/bin/python -m pytest --quiet $(QUICK)
endef

docs: .venv/.installed-dev
	$(BIN)/mkdocs build

readme: .venv/.installed
	$(BIN)/python -m docs.hooks.readme

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

studies-quick: .venv/.installed-dev
	$(BIN)/python -m validation.toybrains --quick
	$(BIN)/python -m validation.skin --quick
	$(BIN)/python -m validation.brain --quick
	$(BIN)/python -m validation.sources --quick
	$(BIN)/python -m validation.cohorts --quick

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[dev]"
	touch $@
