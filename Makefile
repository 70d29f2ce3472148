# Each target makes the virtual environment that it needs. Set PYTHON to choose the interpreter.
PYTHON ?= python$(shell cat .python-version)
# The install compiles no bytecode, so the first import must be free to keep its own.
unexport PYTHONDONTWRITEBYTECODE
# Two workers take whole files, in the order that tests/conftest.py gives them.
WORKERS = -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: quickstart test test-all lint floors

quickstart: .venv/installed
	.venv/bin/grim-jax run quickstart --out runs/quickstart

test: .venv/installed-dev
	.venv/bin/pytest $(WORKERS) -m 'not system and not peers'

test-all: .venv/installed-peers
	.venv/bin/pytest $(WORKERS)

lint: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The tests again, on the oldest version that pyproject.toml allows of each dependency.
floors:
	$(PYTHON) -m venv --clear .venv-floors
	.venv-floors/bin/pip install --quiet uv pytest pytest-xdist hypothesis
	.venv-floors/bin/uv pip install --quiet --python .venv-floors --resolution lowest-direct \
		--requirement pyproject.toml --extra slurm --extra tensorboard --editable .
	.venv-floors/bin/pytest $(WORKERS) -m 'not peers' --ignore tests/test_notebooks.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv/installed-peers: .venv/installed-dev
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable '.[peers]'
	touch $@
