PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PARTS ?= prediction corners control few_episodes fewer_steps logs covariates simulators batched online release
# Packages are installed without bytecode, which is quicker, so Python must be free to keep it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench coverage peers

demo: $(VENV)/.has-package
	$(BIN)/mcrl control Blackjack-v1 --episodes 20000000 --evaluation-episodes 20000000

test: $(VENV)/.has-test
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	for part in $(PARTS); do $(BIN)/python benchmarks/$$part.py || exit; done

coverage: $(VENV)/.has-package
	$(BIN)/python benchmarks/coverage_study.py

peers:
	$(PYTHON) benchmarks/peers/run.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-package: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable ".[$*]"
	touch $@
