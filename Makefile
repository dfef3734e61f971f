PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/wscn demo

# The spin count is the one that the commands set: the tests import torch before any command can.
test: install
	GOMP_SPINCOUNT=1000 $(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# TORCH picks a build, such as TORCH="torch torchvision --index-url https://download.pytorch.org/whl/cpu". It is
# installed first, so that the rest keeps it.
TORCH ?= 'torch>=2.11' torchvision

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(TORCH)
	$(BIN)/python -m pip install --quiet --editable '.[view,images,dev]'
	touch $@
