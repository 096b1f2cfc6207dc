PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# pip does this for an ordinary install, but not for an editable one.
PRECOMPILE := $(BIN)/python -m compileall -q nnetgen
EXAMPLE := examples/lpcnet/lpcnet.h5
OLDEST_PYTHON ?= python3.10
NEWEST_PYTHON ?= python3.13
EXTRAS := keras,onnx,tensorflow,tflite,torch,report
READER_TESTS := tests/end_to_end/test_manual.py \
  $(patsubst %,tests/readers/test_%.py,amp_models onnx pytorch tensorflow)

.PHONY: example setup test test-long test-versions test-oldest test-newest lint bench diff-c clean

## Builds a vocoder from a small LPCNet, has it speak, and prints a parity table. Needs no TensorFlow.
example: .venv/has-nnetgen
	PATH="$(CURDIR)/$(BIN):$$PATH" $(MAKE) --no-print-directory -C examples/lpcnet BUILD=../../build/lpcnet speak
	$(BIN)/nnetgen check $(EXAMPLE) --precision int8 --on-demand dual_fc

setup: .venv/has-extras

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not long'

## The slow variants, and the property tests at SCALE times their size. SEED gives other graphs.
test-long: setup
	$(BIN)/pytest --numprocesses 2 -m long
	NNETGEN_SCALE=$(or $(SCALE),45) NNETGEN_SEED=$(or $(SEED),0) \
	  $(BIN)/pytest --numprocesses 2 tests/properties tests/cli/test_mistakes.py \
	    tests/plan/test_row_by_row.py tests/passes/test_sliding.py

## The readers, with the oldest versions that pyproject.toml allows and with the newest.
test-versions: test-oldest test-newest

test-oldest: VERSIONS = --python $(OLDEST_PYTHON)
test-oldest: RESOLUTION = lowest-direct
test-newest: VERSIONS = --python $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
test-oldest test-newest: test-%: setup
	$(BIN)/uv venv --quiet --clear $(VERSIONS) build/$*
	$(BIN)/uv pip install --quiet --python build/$* pytest
	$(BIN)/uv pip install --quiet --python build/$* --resolution $(RESOLUTION) --editable '.[$(EXTRAS)]'
	@# Triton and TensorFlow each hold an LLVM, and abort in one process. Only the tests load both.
	$(BIN)/uv pip uninstall --quiet --python build/$* triton
	build/$*/bin/pytest $(READER_TESTS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/clang-format --dry-run --Werror csrc/*.c csrc/*.h

## Rewrites the manual's figures. PEERS is a folder of further peers: see bench/outside.py.
bench: .venv/has-peers
	$(BIN)/python -m bench $(if $(PEERS),--peers '$(PEERS)')

## Shows how the generated C of the test models differs from that of the commit BASE.
diff-c: setup
	$(BIN)/python -m tools.diff_c $(BASE)

clean:
	rm -rf build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-nnetgen: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	$(PRECOMPILE)
	@touch $@

.venv/has-extras: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev]'
	$(PRECOMPILE)
	@touch $@ .venv/has-nnetgen

.venv/has-peers: bench/requirements.txt .venv/has-extras
	$(PIP) --requirement $<
	@touch $@
