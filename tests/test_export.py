"""The package is what the notebooks export, and the notebooks, the config and the docs agree."""

import ast
import re
import subprocess
from pathlib import Path

import papermill

from ctxgan.training.config import Config, configure

ROOT = Path(__file__).parent.parent
LAYERS = [
    "storage",
    "progress",
    "data",
    "reading",
    "sequences",
    "practice",
    "features",
    "models",
    "reasoner",
    "video",
    "training",
    "evaluation",
    "train",
    "studies",
    "plots",
    "solve",
    "batch",
    "predict",
    "cli",
    "timing",
]


def modules(folder):
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.rglob("*.py")}


def test_a_fresh_export_equals_the_package(checkout):
    subprocess.run(["nbdev_export"], cwd=checkout, check=True)
    assert modules(checkout / "ctxgan") == modules(ROOT / "ctxgan"), "Run nbdev_export, and delete orphan modules."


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
    assert offered.keys() == Config.model_fields.keys()
    assert configure(**{name: ast.literal_eval(each["default"]) for name, each in offered.items()}) == configure()


def test_the_docs_explain_every_setting():
    rows = re.findall(r"^\| `(\w+)`", (ROOT / "docs/parameters.md").read_text("utf-8"), re.MULTILINE)
    assert Config.model_fields.keys() <= set(rows)


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("nbs/*.ipynb"), *ROOT.glob("nbs/[!.]*/*.ipynb")]
    for page in pages:
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|png|gif|csv))(?:#[\w-]+)?\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
