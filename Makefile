PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PIP_FLAGS)
INSTALL = $(PIP) --editable
SAMPLE = sample_data/feats.h5
BUILD_FILES = pyproject.toml setup.py $(wildcard spr_cli/compiled/*.[ch])
# The CPU build, a tenth of the size of PyPI's. On a Mac, where PyPI's is the CPU build, say TORCH=torch.
TORCH ?= torch==2.13.0+cpu

.PHONY: demo test test-torch lint docs bench

# It starts without the last demo's answers, since fix would go on from them.
demo: $(VENV)/has-spr
	@mkdir -p demo && rm -f demo/fixed.answers.csv
	@printf '\n== select: keep the rows whose labels look right\n'
	$(BIN)/spr select $(SAMPLE) --q 0.1 --truth $(SAMPLE):true_labels --out demo/clean.txt
	@printf '\n== fix: correct every row from 300 answers, which a program gives here\n'
	$(BIN)/spr fix $(SAMPLE) --ask "$(BIN)/python examples/checker.py $(SAMPLE) true_labels" --out demo/fixed.h5
	@printf '\nThe selected rows are in demo/clean.txt, and the corrected data is in demo/fixed.h5.\n'

# Three workers even on two cores, since the browser tests mostly wait.
test: $(VENV)/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 3 --dist worksteal

test-torch: $(VENV)/has-test $(VENV)/has-images
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -m torch tests/examples tests/data/encoders

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	printf '%s\n' linux win32 darwin | xargs -t -P 3 -I {} $(BIN)/mypy --platform {} --cache-dir .mypy_cache/{}

docs: $(VENV)/has-spr
	$(BIN)/python docs/make_commands.py

# Fails at the end if any missed a target. Name other scripts of benchmarks/ as in BENCH="neighbours formats".
BENCH ?= speed tables
bench: $(VENV)/has-test $(VENV)/has-bench
	@status=0; for name in $(BENCH); do \
		printf '\n== benchmarks/%s.py\n' $$name; $(BIN)/python benchmarks/$$name.py || status=1; \
	done; exit $$status

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "spr needs Python 3.11 or later: name one, as in make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-spr: $(BUILD_FILES) | $(BIN)/python
	$(INSTALL) .
	@$(BIN)/python -m compileall -q spr_cli
	@touch $@

# From pip's own sources if they have it, as a mirror may, and otherwise from PyTorch's index.
$(VENV)/has-cpu-torch: | $(BIN)/python
	$(PIP) "$(TORCH)" || $(PIP) "$(TORCH)" --index-url https://download.pytorch.org/whl/cpu
	@touch $@

# PyTorch first, or the extra would bring PyPI's.
$(VENV)/has-images $(VENV)/has-bench: | $(VENV)/has-cpu-torch

# has-NAME marks that the extra NAME is installed.
$(VENV)/has-%: $(BUILD_FILES) | $(BIN)/python
	$(INSTALL) ".[$*]"
	@$(BIN)/python -m compileall -q spr_cli
	@touch $@
