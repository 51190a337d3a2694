import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that no worker is left to finish it alone."""
    items.sort(key=lambda item: not item.name.startswith("test_reproduce_writes_every_table"))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """No test reads or fills the user's cache."""
    monkeypatch.setenv("CTXGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("IN_TEST", raising=False)


@pytest.fixture
def checkout(tmp_path):
    """A copy of the notebooks and the committed results, for commands to write beside."""
    copy = tmp_path / "checkout"
    for folder in ("nbs", "results", "figures"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("runs", ".*"))
    shutil.copy(ROOT / "pyproject.toml", copy)
    (copy / "settings.ini").write_text("[ctxgan]\n")  # the user's own may point at real runs and results
    return copy


@pytest.fixture
def papermill(checkout):
    def run(notebook, *words, stderr=subprocess.PIPE, **parameters):
        options = [word for name, value in parameters.items() for word in ("-p", name, str(value))]
        command = ["papermill", f"nbs/{notebook}.ipynb", "out.ipynb", *options, *words]
        # With this variable, ipykernel would not copy standard error into the notebook as it does for users.
        environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        return subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True)

    return run
