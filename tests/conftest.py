import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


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
    for name in ("settings.ini", "pyproject.toml"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture
def papermill(checkout):
    def run(notebook, **parameters):
        options = [word for name, value in parameters.items() for word in ("-p", name, str(value))]
        command = ["papermill", f"nbs/{notebook}.ipynb", "out.ipynb", *options]
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True)

    return run
