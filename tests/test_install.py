"""Installed from a wheel or a git URL, outside the checkout and without Jupyter, the commands run."""

import os
import shutil
import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ctxgan.data.synthetic import problems
from ctxgan.reading.pages import Layout, lay_out

ROOT = Path(__file__).parent.parent


def needed(name, extras, found):
    """Add the installed distributions that `name` needs at run time, by what they declare."""
    for each in map(Requirement, distribution(name).requires or []):
        wanted = not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in extras or [""])
        if wanted and (key := (canonicalize_name(each.name), frozenset(each.extras))) not in found:
            found.add(key)
            needed(each.name, {"", *each.extras}, found)
    return found


def link_dependencies(site):
    """Only the declared dependencies, linked from this environment so that PyTorch is not downloaded again."""
    for name, _ in needed("ctxgan", (), set()):
        installed = distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(installed.locate_file(top))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_solves_predicts_and_trains(tmp_path, source):
    def run(*command, folder=tmp_path):
        apart = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=folder, env=apart, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    clone, scripts, pip = tmp_path / "clone", tmp_path / "env/bin", [sys.executable, "-m", "pip"]
    shutil.copytree(ROOT / "ctxgan", clone / "ctxgan")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", clone)
        (target,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run(*git, *words, folder=clone)
        target = f"git+{clone.as_uri()}"
    venv.create(tmp_path / "env", symlinks=True)
    run(*pip, "--python", scripts / "python", "install", "--no-deps", target)
    (site,) = tmp_path.glob("env/lib/python*/site-packages")
    link_dependencies(site)
    shutil.rmtree(clone)
    assert (site / "ctxgan/cli.py").exists() and not {"nbdev", "IPython", "papermill"} & set(os.listdir(site))

    (problem,), video = problems(1, "test"), np.zeros((7, 64, 64), np.uint8)
    lay_out(problem, Layout()).save(tmp_path / "puzzle.png")
    assert "read 5 figures and 5 options" in run(scripts / "ctxgan", "solve", "puzzle.png")
    for t, frame in enumerate(video):
        frame[20:30, 10 + 3 * t : 20 + 3 * t] = 255
    np.save(tmp_path / "block.npy", video[:6])
    run(scripts / "ctxgan", "predict", "block.npy")
    assert (
        np.abs(np.load(tmp_path / "predictions/block/predicted.npy") / 255 - video[6] / 255).sum() < 20
    )  # copying: 60
    trained = run(scripts / "python", "-m", "ctxgan.train", "--preset", "smoke", "--features", "hog")
    assert "synthetic-test" in trained
