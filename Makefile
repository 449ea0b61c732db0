PYTHON_VERSION := $(shell cat .python-version)
INSTALLED_PYTHON := .python/runtime/bin/python$(PYTHON_VERSION)
# The machine's own interpreter if it has that version, or else one that the rule below installs.
PYTHON ?= $(shell python$(PYTHON_VERSION) -c '' 2>/dev/null && echo python$(PYTHON_VERSION) || echo $(INSTALLED_PYTHON))
BOOTSTRAP_PYTHON ?= $(shell python3 -c '' 2>/dev/null && echo python3 || echo python3.15)
BOARD ?= ulx3s
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n auto --dist worksteal

.PHONY: bitstream test test-all lint

# Its files stay in build/default, so that a network that the user exported is never replaced.
bitstream: .venv/ready
	$(BIN)/python -m quant.export -o build/default/network.npz
	$(BIN)/python -m rtl.build --board=$(BOARD) --network build/default/network.npz -o build/default

test: .venv/ready
	$(BIN)/python -m sim.install
	$(PYTEST) -m 'not slow and not routed'

test-all: .venv/ready
	$(BIN)/python -m sim.install
	$(PYTEST) -m ''

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml constraints.txt .python-version | $(filter $(INSTALLED_PYTHON),$(PYTHON))
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(INSTALLED_PYTHON):
	$(BOOTSTRAP_PYTHON) -m venv .python/bootstrap
	.python/bootstrap/bin/python -m pip install --quiet --constraint constraints.txt py-rattler
	.python/bootstrap/bin/python tools/install_python.py $(PYTHON_VERSION) .python/runtime
