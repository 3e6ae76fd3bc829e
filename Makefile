# Every target does its own set-up, in virtual environments inside this folder.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
# Python compiles the few modules that get imported, which is quicker than pip compiling them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-python test-r lint studies-quick

demo: .venv/.installed
	$(BIN)/icon-stats demo

test: test-python test-r

# One BLAS thread for each test process. The rpy2 tests run with R, in test-r.
test-python: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --quiet \
		--ignore tests/rbridge --ignore icon_stats/rbridge

test-r:
	bash r-wrapper/tools/check.sh

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

studies-quick: .venv/.installed-dev
	$(BIN)/python -m validation.toybrains --quick
	$(BIN)/python -m validation.skin --quick
	$(BIN)/python -m validation.brain --quick

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[dev]"
	touch $@
