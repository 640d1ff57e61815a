PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test kernels lint docs test-stress test-cluster

demo: $(VENV)/.baselines ## Train devices, and extract and draw their power pool
	$(BIN)/gfnoma pool --out runs/demo --overwrite

test: $(VENV)/.dev ## Everything that CI runs
	$(MAKE) --jobs=2 kernels lint docs
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --dist=worksteal -m "not slow"

# Otherwise each test process would compile them.
kernels: $(VENV)/.dev
	$(BIN)/python -c "import gfnoma_env; list(map(gfnoma_env.batch_env, gfnoma_env.SCENARIOS))"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev ## Build the manual into site/
	$(BIN)/mkdocs build --strict

test-stress: $(VENV)/.dev ## Mutations, kills, limits, fresh installs and 10,000 random cases
	$(BIN)/pytest -m slow
	$(BIN)/pytest tests/stress/*.py
	$(BIN)/pytest --hypothesis-profile=long tests/env/simulator/test_reference.py tests/env/config/test_validation.py

# Dask looks for an outward route as it starts, so it gets a network with only loopback (Linux).
test-cluster: $(VENV)/.dev ## The benchmark on a real Dask scheduler
	$(INSTALL) ".[dask]"
	unshare -rn sh -c 'ip link set lo up && $(BIN)/pytest tests/cluster/*.py'

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.baselines $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@

include integrations.mk
