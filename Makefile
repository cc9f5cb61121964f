PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: run test test-frameworks lint verify coq wheel libraries

run: $(VENV)/.base  ## Check one right and one wrong example
	$(BIN)/rmsproof check examples/right.py
	$(BIN)/rmsproof check examples/wrong.py --algorithm rmsprop; test $$? -eq 1

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto

test-frameworks: $(VENV)/.frameworks  ## Also needs cc, node, npm, chromium, actionlint and Coq
	$(BIN)/pytest -q -n 2 --dist loadfile tests/frameworks

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: $(VENV)/.dev  ## Recheck every proof and recompute every vector
	$(BIN)/rmsproof prove --z3
	$(BIN)/python spec/oracles
	$(BIN)/rmsproof vectors verify

coq: $(VENV)/.base  ## Prove the headline theorems again in Coq; needs coq and libcoq-flocq
	$(BIN)/python spec/coq/check.py build/coq

wheel: $(VENV)/.dev  ## Install a built wheel and a git URL outside the checkout, and check with each
	bash .ci/installs

libraries: $(VENV)/.frameworks  ## Regenerate docs/libraries.md
	$(BIN)/python benchmarks/libraries.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ $(VENV)/.base

# The last three have dependencies that would replace our torch, and that their optimizers do not need.
$(VENV)/.frameworks: tests/frameworks/requirements.txt $(VENV)/.dev
	$(BIN)/python -m pip install -q -r $<
	$(BIN)/python -m pip install -q --no-deps timm==1.0.32 torchrec==1.9.2 fbgemm-gpu-cpu==1.8.0
	touch $@
