"""The package is what the notebooks export, and the notebooks, the config and the docs agree."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import papermill

from ctxgan.training.config import configure
from ctxgan.training.families import all_settings

ROOT = Path(__file__).parent.parent
LAYERS = [
    "utils",
    "data",
    "reading",
    "features",
    "evaluation",
    "models",
    "training",
    "train",
    "plots",
    "solve",
    "batch",
    "predict",
    "cli",
    "studies",
]


def modules(folder):
    """Each module's source. nbdev's index of symbols is left out, as it is from git."""
    paths = (path for path in folder.rglob("*.py") if path.name != "_modidx.py")
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in paths}


def test_a_fresh_export_equals_the_package(checkout):
    (checkout / "ctxgan").mkdir()
    (ROOT / "ctxgan/__init__.py").copy_into(checkout / "ctxgan")  # it holds the version
    subprocess.run(["nbdev_export"], cwd=checkout, check=True)
    assert modules(checkout / "ctxgan") == modules(ROOT / "ctxgan"), "Run nbdev_export, and delete orphan modules."


def test_nbdev_test_takes_arguments_and_reports_a_failure(checkout):
    notebook = checkout / "nbs/utils/01_storage.ipynb"
    subprocess.run(["nbdev_test", notebook], cwd=checkout, check=True)
    notebook.write_text(notebook.read_text("utf-8").replace("assert ", "assert not "), "utf-8")
    assert subprocess.run(["nbdev_test", notebook], cwd=checkout, capture_output=True).returncode == 1


def test_the_package_imports_from_above_a_clone_of_its_name(tmp_path):
    (tmp_path / "ctxgan/nbs").mkdir(parents=True)
    subprocess.run([sys.executable, "-c", "from ctxgan import __version__, utils"], cwd=tmp_path, check=True)


def test_no_import_points_backwards():
    checked = 0
    for name, source in modules(ROOT / "ctxgan").items():
        package = name.removesuffix(".py").split("/")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.level == len(package) and node.module:
                assert LAYERS.index(node.module.split(".")[0]) <= LAYERS.index(package[0]), f"{name}: {node.module}"
                checked += 1
    assert checked > 50


def test_the_training_notebook_offers_every_setting_at_its_default():
    offered = papermill.inspect_notebook(ROOT / "nbs/train.ipynb")
    assert offered.keys() == all_settings().keys()
    assert configure(**{name: ast.literal_eval(each["default"]) for name, each in offered.items()}) == configure()


def test_the_docs_explain_every_setting():
    rows = re.findall(r"^\| `(\w+)`", (ROOT / "docs/parameters.md").read_text("utf-8"), re.MULTILINE)
    assert all_settings().keys() <= set(rows)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("nbs/**/*.ipynb")]:
        if ".ipynb_checkpoints" in page.parts:
            continue
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|png|gif|csv))(?:#[\w-]+)?\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
