PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Python compiles the modules that it uses, which are few beside those that pip would.
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable

.PHONY: demo test lint docs

demo: $(VENV)/has-spr
	$(BIN)/spr select sample_data/feats.h5 --q 0.1 --truth sample_data/feats.h5:true_labels --out clean.txt
	@echo "The selected rows are in clean.txt."

test: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/has-spr
	$(BIN)/python docs/make_commands.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "spr needs Python 3.11 or later: name one, as in make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-spr: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	@touch $@

# has-NAME marks that the extra NAME is installed.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(INSTALL) ".[$*]"
	@touch $@
