PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test lint docs bench

demo: $(VENV)/has-spr
	$(BIN)/spr select sample_data/feats.h5 --q 0.1 --truth sample_data/feats.h5:true_labels --out clean.txt
	@echo "The selected rows are in clean.txt."

test: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin

docs: $(VENV)/has-spr
	$(BIN)/python docs/make_commands.py

# Runs them all, and fails at the end if any missed a target. BENCH=speed runs one.
BENCH ?= speed neighbours speed_cluster formats paths validation
bench: $(VENV)/has-test $(VENV)/has-bench
	@status=0; for name in $(BENCH); do \
		printf '\n== benchmarks/%s.py\n' $$name; $(BIN)/python benchmarks/$$name.py || status=1; \
	done; exit $$status

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "spr needs Python 3.11 or later: name one, as in make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-spr: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	@$(BIN)/python -m compileall -q spr_cli
	@touch $@

# has-NAME marks that the extra NAME is installed.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(INSTALL) ".[$*]"
	@$(BIN)/python -m compileall -q spr_cli
	@touch $@
