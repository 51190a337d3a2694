"""The commands of the README, end to end, at the smoke preset."""

import json

import pandas as pd
import pytest
from PIL import Image

from ctxgan.data.synthetic import problems
from ctxgan.evaluation.quoted import TABLE_2


@pytest.fixture
def study_folder(tmp_path):
    """Generated problems in the layout of the authors' human study: 1 and 3 for validation, 2 for test."""
    folder = tmp_path / "human study"
    for part in ("Questions", "Answers"):
        (folder / part).mkdir(parents=True)
    key = ""
    for n, problem in enumerate(problems(3), 1):
        key += f"admin{n}:{problem.answer - 1}\n"
        for k, (figure, option) in enumerate(zip(problem.question, problem.options)):
            Image.fromarray(figure).save(folder / f"Questions/admin{n}_big_{k}_cropped.png")
            Image.fromarray(option).save(folder / f"Answers/admin{n}_{k}_cropped.png")
    (folder / "correct_option_numbers.txt").write_text(key)
    return folder


def committed(checkout):
    return {path: path.read_bytes() for folder in ("results", "figures") for path in (checkout / folder).iterdir()}


def test_reproduce_writes_every_table_and_figure_but_not_over_the_committed_ones(papermill, checkout, study_folder):
    before = committed(checkout)
    done = papermill("reproduce", preset="smoke", human_study=study_folder)
    assert done.returncode == 0, done.stderr[-3000:]
    output = checkout / "runs/reproduce-smoke"
    table = pd.read_csv(output / "results/table2.csv")
    assert table.groupby(["test_set", "split"]).size().tolist() == [32, 32, 32]
    assert set(zip(table.model, table.features, table.loss)) == set(TABLE_2) and table.accuracy.between(0, 1).all()
    assert set(table.dropna(subset="backbone").features) == {"pretrained", "finetuned"}

    trained = {path: path.stat().st_mtime_ns for path in checkout.glob("runs/study-*/*/weights.safetensors")}
    done = papermill("paper/cell", preset="smoke", model="rnn", features="hog", loss="l2")
    assert done.returncode == 0, done.stderr[-3000:]
    assert trained == {path: path.stat().st_mtime_ns for path in checkout.glob("runs/study-*/*/weights.safetensors")}

    done = papermill("benchmark", preset="smoke")
    assert done.returncode == 0, done.stderr[-3000:]
    assert {path.relative_to(output) for path in output.glob("*/*")} == {path.relative_to(checkout) for path in before}
    assert committed(checkout) == before


def test_training_scores_both_halves_and_shows_its_pictures(papermill, checkout, study_folder):
    done = papermill("train", features="siamese", preset="smoke", human_study=study_folder)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "human-study-test: " in done.stderr, "the result reaches the terminal"
    (folder,) = (checkout / "runs").iterdir()
    metrics = json.loads((folder / "metrics.json").read_text())
    assert [metrics["sets"][f"human-study-{half}"]["n"] for half in ("validation", "test")] == [2, 1]
    assert metrics["low"] <= metrics["accuracy"] <= metrics["high"]
    assert (checkout / "out.ipynb").read_text("utf-8").count('"image/png"') == 4

    assert papermill("train", features="siamese", preset="smoke").returncode == 0
    assert json.loads((folder / "metrics.json").read_text()) == metrics, "a rerun loses nothing"


@pytest.mark.parametrize(
    ("notebook", "parameters", "message"),
    [
        ("train", {"featurs": "hog"}, "Did you mean 'features'?"),
        ("train", {"model": "lstm"}, "choose from context-rnn-gan, rnn-gan, rnn, feedforward"),
        ("reproduce", {"only": "table9"}, "choose from table2"),
        ("reproduce", {"prest": "smoke"}, "Did you mean 'preset'?"),
    ],
)
def test_a_wrong_parameter_stops_the_notebook_before_any_work(papermill, checkout, notebook, parameters, message):
    done = papermill(notebook, **parameters)
    assert done.returncode != 0 and message in done.stderr
    assert not (checkout / "runs").exists()
