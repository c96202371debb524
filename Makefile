# Each target sets up what it needs in .venv. ARGS is passed on: make test ARGS="-k hazards".

PYTHON ?= python3
VENV ?= .venv
# numba-cuda holds NumPy back and is large, as is PyTorch, so they live apart.
CUDA_VENV ?= .venv-cuda
CUDA ?= cuda12
CUDA_INSTALL := $(CUDA_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile
TORCH := torch==2.13.0+cpu
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# As pip does for a wheel, and again after edits. Otherwise the first call of a kernel would pay for
# it: in every process, under PYTHONDONTWRITEBYTECODE.
BYTECODE := $(BIN)/python -m compileall -q accel tracer lower

.PHONY: demo test test-cuda test-platforms gpu-check check-wheel lint format fuzz bench clean

demo: $(VENV)/.has-accel
	@$(BYTECODE)
	@$(BIN)/python -m bench.demo

test: $(VENV)/.has-dev
	@$(BYTECODE)
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

# It needs no GPU. Importing PyTorch first makes sure that none of its tests is skipped.
test-cuda: $(CUDA_VENV)/.has-cuda
	$(CUDA_VENV)/bin/python -c "import array_api_strict, torch"
	$(CUDA_VENV)/bin/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal \
		tests/cuda tests/accel/interop $(ARGS)

# As Linux on ARM, Apple silicon and Windows, under QEMU and Wine. ARGS=--short takes two minutes.
test-platforms: $(VENV)/.has-accel
	@$(BYTECODE)
	$(BIN)/python -m tests.platforms $(ARGS)

# On a real GPU. It installs nothing, and uses the environment of $(PYTHON).
gpu-check:
	$(PYTHON) -m bench.gpu_check $(ARGS)

check-wheel:
	.ci/check-wheel

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.has-dev
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

fuzz: $(VENV)/.has-dev
	@$(BYTECODE)
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: $(VENV)/.has-bench
	@$(BYTECODE)
	$(BIN)/python -m bench $(ARGS)

clean:
	rm -rf $(VENV) $(CUDA_VENV) .platforms build dist .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"accel needs Python 3.11 or later; name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-accel: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.has-dev $(VENV)/.has-bench: $(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@

# PyPI's PyTorch for Linux brings several GB of CUDA libraries, so this takes the CPU build: from
# wherever pip is set to look, or else from PyTorch's own index. One that is there already stays.
$(CUDA_VENV)/.has-cuda: pyproject.toml
	test -x $(CUDA_VENV)/bin/pip || $(PYTHON) -m venv $(CUDA_VENV)
	$(CUDA_INSTALL) --editable '.[$(CUDA)]' array-api-strict 'pytest>=9' pytest-xdist scipy tqdm
	$(CUDA_VENV)/bin/python -c "import torch" 2>/dev/null || $(CUDA_INSTALL) $(TORCH) \
		|| $(CUDA_INSTALL) $(TORCH) --index-url https://download.pytorch.org/whl/cpu
	@touch $@
