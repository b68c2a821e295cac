PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test signatures lint docs wheel clean

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

# Lists anew the argument types with which the tests call each kernel.
signatures: .venv/installed-dev
	: > polymrf/kernels/signatures.txt
	$(BIN)/python -m pytest -q -n 2 --dist loadfile --list-signatures -k "not test_the_list"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet --site-dir build/manual

# Builds a wheel, installs it with no extras into an environment outside the checkout, and runs the demo there.
wheel:
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && cd "$$folder" && $(PYTHON) -m venv env && \
	env/bin/python -m pip wheel -q --no-deps "$(CURDIR)" && env/bin/python -m pip install -q polymrf-*.whl && \
	env/bin/python "$(CURDIR)/examples/demo.py" && env/bin/polymrf --version

# Removes the compiled kernels.
clean:
	find polymrf -name __pycache__ -prune -exec rm -r {} +

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
