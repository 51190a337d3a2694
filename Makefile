PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
UV := .uv/bin/uv

.PHONY: train test lint lab constraints

train: .venv/installed
	"$(BIN)/papermill" nbs/train.ipynb out.ipynb -p features siamese

# nbdev_test runs one notebook on each core, so each gets one thread.
test: .venv/installed
	OMP_NUM_THREADS=1 "$(BIN)/nbdev_test"
	OMP_NUM_THREADS=1 "$(BIN)/pytest" -n 2 --dist worksteal

lint: .venv/installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

lab: .venv/installed
	"$(BIN)/jupyter" lab nbs/index.ipynb

# Move every pinned version to the latest release that installs.
constraints: | $(UV)
	$(UV) pip compile pyproject.toml --extra dev --universal --upgrade --no-header --no-annotate --quiet --output-file constraints.txt

# Any python3 can fetch uv, and uv finds or fetches the Python that .python-version names.
$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt | $(UV)
	$(UV) pip install --python .venv --compile-bytecode --constraint constraints.txt --editable ".[dev]"
	touch $@
