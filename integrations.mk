# Tests with the real libraries. Their pins conflict, so each has a separate .venv-NAME.
# `make test-NAME` runs one of them; PYTEST_ARGS='-k "not learns"' skips the full training runs.
PYTHON ?= python3
PYTEST_ARGS ?=

LIBRARIES := dev torchrl benchmarl rllib agilerl jax sionna
VERSIONS := lowest newest

PACKAGES_dev := -e '.[baselines,supersuit]'
PACKAGES_torchrl := -e '.[render,torchrl]'
PACKAGES_benchmarl := -e '.[render,benchmarl]'
PACKAGES_rllib := -e '.[render,rllib]'
PACKAGES_agilerl := -e '.[render,agilerl]'
PACKAGES_jax := -e '.[jax]' optax
PACKAGES_sionna := -e . 'sionna-no-rt>=2.2'
# The minimum versions that pyproject.toml declares.
PACKAGES_lowest := -e '.[baselines,supersuit]' gymnasium==1.2.2 pettingzoo==1.26.1 'numba==0.62.*' 'numpy==2.0.*'
PACKAGES_newest := -e '.[baselines,supersuit]' --upgrade gymnasium pettingzoo

# Ray queries cloud metadata addresses at startup, so it gets a network with only loopback (Linux).
ISOLATE_rllib := unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' --

# These libraries call deprecated APIs. Any other warning is still an error.
$(addprefix test-,benchmarl rllib agilerl): FILTERS := -W ignore::DeprecationWarning

# Two versions of Numba would keep replacing each other's cache beside the sources.
PYTEST_IN = NUMBA_CACHE_DIR=$(CURDIR)/.venv-$*/numba $(ISOLATE_$*) .venv-$*/bin/python -m pytest

.PHONY: test-integrations test-versions $(addprefix test-,$(LIBRARIES) $(VERSIONS))

test-integrations: $(addprefix test-,$(LIBRARIES))

test-versions: $(addprefix test-,$(VERSIONS))

$(addprefix test-,$(LIBRARIES)): test-%: .venv-%/installed
	$(PYTEST_IN) -q tests/integrations/test_$*.py $(FILTERS) $(PYTEST_ARGS)

$(addprefix test-,$(VERSIONS)): test-%: .venv-%/installed
	.venv-$*/bin/python -m pip list | grep -iE '^(gymnasium|pettingzoo|numba|numpy) '
	$(PYTEST_IN) -q tests/env $(PYTEST_ARGS)

.venv-%/installed: pyproject.toml constraints.txt integrations.mk
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install -q -c constraints.txt hypothesis pytest $(PACKAGES_$*)
	touch $@
