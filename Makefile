SUPPORTED := -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null
PYTHON ?= $(shell for each in python3 python3.14 python3.15 python; do \
	$$each $(SUPPORTED) && echo $$each && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: train test lint setup box2d stale

train: .venv/.core  ## Train PPO on CartPole. Pass settings as ARGS="algo=dqn seed=1".
	$(BIN)/drl train $(ARGS)

test: setup lint
	$(BIN)/python -m compileall -q src  # tests start many processes
	$(BIN)/pytest -n auto $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/.dev

box2d: .venv/.core  ## Box2D is built from source, with swig and a C++ compiler.
	$(INSTALL) --editable '.[box2d]'

# Made anew if its Python is too old, or gone.
.venv/.made: $(shell $(BIN)/python $(SUPPORTED) || echo stale)
	@$(or $(PYTHON),false) $(SUPPORTED) || \
		{ echo "drl needs Python 3.14 or later. Name one: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/.core: .venv/.made pyproject.toml constraints.txt
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.core
	$(INSTALL) --editable '.[dev]'
	touch $@
