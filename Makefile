# Each target sets up what it needs in .venv. ARGS is passed on: make test ARGS="-k hazards".

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# As pip does for a wheel; otherwise the first call of a kernel would pay for it.
BYTECODE := $(BIN)/python -m compileall -q accel tracer lower

.PHONY: demo test lint format fuzz bench clean

demo: $(VENV)/.has-accel
	@$(BIN)/python -m bench.demo

test: $(VENV)/.has-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.has-dev
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

fuzz: $(VENV)/.has-dev
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: $(VENV)/.has-bench
	$(BIN)/python -m bench $(ARGS)

clean:
	rm -rf $(VENV) build dist .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"accel needs Python 3.11 or later; name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-accel: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@$(BYTECODE)
	@touch $@

$(VENV)/.has-dev $(VENV)/.has-bench: $(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@$(BYTECODE)
	@touch $@
