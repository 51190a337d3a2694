PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: train test lint lab

train: .venv/installed
	"$(BIN)/papermill" nbs/train.ipynb out.ipynb -p features siamese

# nbdev_test runs one notebook on each core, so each gets one thread.
test: .venv/installed
	OMP_NUM_THREADS=1 "$(BIN)/nbdev_test"
	OMP_NUM_THREADS=1 "$(BIN)/pytest" -n 2

lint: .venv/installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

lab: .venv/installed
	"$(BIN)/jupyter" lab nbs/index.ipynb

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --editable ".[dev]"
	touch $@
