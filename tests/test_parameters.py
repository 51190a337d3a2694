"""Paths reach a notebook as typed, and `settings.ini` has its effect."""

import ast
import configparser
import re
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import nbformat
import papermill
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from papermill.cli import _resolve_type

from ctxgan.studies.reasoner import ablation_configs
from ctxgan.studies.settings import Settings, read_settings
from ctxgan.studies.study import Study, cell_configs, study_from
from ctxgan.studies.timing import time_notebook
from ctxgan.studies.videos import video_runs
from ctxgan.utils.parameters import notebook_parameters

ROOT = Path(__file__).parent.parent
KERNEL = ["python", "-m", "ipykernel_launcher", "-f", "/runtime/kernel-7.json"]
PAPERMILL = ["python", "/bin/papermill", "in.ipynb", "out.ipynb"]
SPELLINGS = ["01", "2024", "2024_01_05", "1.10", "1e3", "0", "+1", "-1", "nan", "inf", "True", "False"]


@contextmanager
def started_by(*commands):
    """As if this were a kernel, and these the command lines of its ancestors, the nearest first."""
    ancestors = [SimpleNamespace(cmdline=command.copy) for command in commands]
    with (
        mock.patch("ipykernel.get_connection_file", return_value=KERNEL[-1]),
        mock.patch("psutil.Process.parents", return_value=ancestors),
    ):
        yield


def data_of(value, *commands):
    with started_by(*commands):
        return notebook_parameters({"data": value}, ["data"], ["data"])["data"]


@pytest.mark.parametrize("typed", SPELLINGS)
def test_a_path_is_as_typed(typed):
    assert data_of(_resolve_type(typed), [*PAPERMILL, "-p", "data", typed]) == typed


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("019_.e+- ", min_size=1))
def test_any_spelling_survives(typed):
    assert data_of(_resolve_type(typed), [*PAPERMILL, "-p", "data", "5", "--parameters", "data", typed]) == typed


@pytest.mark.parametrize("typed", ["010", "2024_01_05", "1.10", "0x10", "1:30", "yes", ".inf"])
def test_a_path_in_yaml_is_as_typed(typed, tmp_path):
    document = f"data: {typed}"
    (tmp_path / "given.yaml").write_text(document)
    value = yaml.safe_load(document)["data"]
    assert data_of(value, [*PAPERMILL, "-y", document]) == typed
    assert data_of(value, [*PAPERMILL, "-f", str(tmp_path / "given.yaml")]) == typed
    assert data_of(1, [*PAPERMILL, "-p", "data", "01", "-y", document]) == "01"


def test_none_is_not_given():
    assert data_of(None, [*PAPERMILL, "-p", "data", "None"]) is None


def test_papermill_is_found_above_launchers():
    command = ["python", "-m", "papermill", "in.ipynb", "out.ipynb", "-p", "data", "01"]
    assert data_of(1, KERNEL, ["sh", "-c", " ".join(KERNEL)], command) == "01"


@pytest.mark.parametrize(
    "ancestors",
    [
        [["python", "/bin/jupyter-lab"]],
        [["python", "-m", "ipykernel_launcher", "-f", "other.json"], [*PAPERMILL, "-p", "data", "01"]],
        [[*PAPERMILL, "-f", "gone.yaml"]],
        [[*PAPERMILL, "-y", "data: [1]"]],
    ],
)
def test_a_lost_spelling_stops_with_the_way_out(ancestors):
    with pytest.raises(ValueError, match=r"parameter data: .*`-r data 01` or `./01`"):
        data_of(1, *ancestors)


def test_timing_passes_a_path_as_text():
    with mock.patch("subprocess.run") as run:
        time_notebook(Path("train.ipynb"), {"data": "01", "seed": 1, "run_dir": None})
    assert run.call_args.args[0][-6:] == ["-r", "data", "01", "-p", "seed", "1"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A checkout, seen from a notebook's folder."""
    (tmp_path / "nbs").mkdir()
    (tmp_path / "settings.ini").write_text("[ctxgan]\n")
    monkeypatch.chdir(tmp_path / "nbs")
    return tmp_path


STUDIES = ["reproduce", "benchmark", *(f"paper/{path.stem}" for path in sorted(ROOT.glob("nbs/paper/*.ipynb")))]


@pytest.mark.parametrize("name", [name for name in STUDIES if name != "paper/quiz"])
def test_each_study_notebook_leaves_its_keys_to_the_file_and_takes_paths_as_typed(name, root):
    notebook = ROOT / f"nbs/{name}.ipynb"
    source = "\n".join(cell.source for cell in nbformat.read(notebook, 4).cells)
    (call,) = re.findall(r"^study = (.*)", source, re.MULTILINE)
    offered = {key: ast.literal_eval(each["default"]) for key, each in papermill.inspect_notebook(notebook).items()}
    keys = offered.keys() & Settings.model_fields.keys()
    assert keys >= {"figures", "results", "runs", "human_study", "seeds", "workers"}
    assert all(offered[key] is None for key in keys)

    paths = keys - {"seeds", "workers"}
    command = list(PAPERMILL)
    for key in paths:
        command += ["-p", key, "01"]
    with started_by(command):
        study = eval(call, offered | dict.fromkeys(paths, 1) | {"study_from": study_from})
    assert {Path(getattr(study.settings, key)).name for key in paths} == {"01"}


def test_the_committed_file_has_every_key_at_its_default(root):
    defaults = read_settings()
    (ROOT / "settings.ini").copy_into(root)
    parser = configparser.ConfigParser()
    parser.read(root / "settings.ini", "utf-8")
    assert list(parser["ctxgan"]) == list(Settings.model_fields)
    assert read_settings() == defaults
    assert Study("paper").output("results/a.csv") == root / "results/a.csv"
    assert Study("quick").output("figures/a.png") == root / "runs/reproduce-quick/figures/a.png"
    assert (defaults.sittings, defaults.seeds, defaults.workers) == (root / "sittings", (0, 1, 2), 1)


CHANGED = """[ctxgan]
figures = 01
results = "tables #2"  # quoted
runs = größer/100%
sittings = class
human_study = data/study
mnist_root = ~/digits
real = data/real
seeds = 7, 8
workers = 3 ; of 6 cores
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_key_has_its_effect(root, encoding, newline):
    (root / "settings.ini").write_text(CHANGED, encoding, newline=newline)
    paper = study_from({"preset": "paper"})
    smoke = study_from({"preset": "smoke"})
    assert paper.output("figures/a.png") == root / "01/a.png"
    assert paper.output("results/a.csv") == root / "tables #2/a.csv"
    assert smoke.output("results/a.csv") == root / "größer/100%/reproduce-smoke/results/a.csv"
    assert paper.config().folder.parent.parent == root / "größer/100%"
    assert paper.config().human_study == str(root / "data/study")
    assert paper.settings.sittings == root / "class"
    assert paper.settings.real == str(root / "data/real")
    with (
        mock.patch("ctxgan.studies.videos.open_data", side_effect=InterruptedError) as open_data,
        pytest.raises(InterruptedError),
    ):
        video_runs(smoke, {})
    (video_config,) = open_data.call_args.args
    assert video_config.mnist_root == str(Path.home() / "digits")
    assert video_config.seed == 7

    with mock.patch("ctxgan.studies.study.tuned_settings", return_value={}):
        assert [config.seed for config in cell_configs(paper, "open", "rnn", "hog")] == [7, 8]
        assert [config.seed for config in cell_configs(smoke, "open", "rnn", "hog")] == [7]
    assert {config.seed for config in ablation_configs(smoke).values()} == {7}

    with (
        mock.patch("ctxgan.studies.study.ProcessPoolExecutor", side_effect=InterruptedError) as pool,
        mock.patch("os.process_cpu_count", return_value=6),
        mock.patch.object(Study, "_finished", return_value=False),
        pytest.raises(InterruptedError),
    ):
        smoke.metrics([smoke.config(seed=1), smoke.config(seed=2)])
    assert pool.call_args.args[0] == 3
    assert pool.call_args.kwargs["initargs"] == (2,), "each worker gets its share of the cores"


def test_a_parameter_wins_over_the_file(root):
    (root / "settings.ini").write_text(CHANGED, "utf-8")
    study = study_from({"workers": 1, "seeds": 5, "human_study": "", "real": "mine", "results": "out"}, "real")
    assert (study.settings.workers, study.seeds, study.settings.human_study) == (1, (5,), None)
    assert study.settings.real == str(root / "nbs/mine")
    assert study.output("results/a.csv") == root / "out/a.csv"
    assert read_settings(human_study="download").human_study == "download"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[ctxgan]\nworker = 2", "Did you mean 'workers'?"),
        ("[ctxgan]\nworkers = 0", "workers = '0'"),
        ("[ctxgan]\nseeds = 0, one", "seeds = '0, one'"),
        ("[ctxgan]\nseeds = 1, 1", "different seeds"),
        ("[ctxgan]\nruns = settings.ini", "this is a file"),
        ("[ctxgan]\nruns = a\nruns = b", "already exists"),
        ("[ctxgan]\nruns = a\n  workers = 2", "indented"),
        ("[paper]\nworkers = 2", "one section"),
        ("workers = 2", "no section"),
        ("[DEFAULT]\nlib_name = ctxgan\ncopyright = %(author)s", "nbdev 2"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(root, content, message):
    (root / "settings.ini").write_text(content)
    with pytest.raises(ValueError, match=f"(?s)settings.ini: .*{message}"):
        read_settings()
