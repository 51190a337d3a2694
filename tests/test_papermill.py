"""The commands of the README, end to end, at the smoke preset."""

import json
import os
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ctxgan.data.synthetic import problems, write_problems
from ctxgan.data.video.digits import stand_ins
from ctxgan.evaluation.quoted import TABLE_2
from ctxgan.solve import solve
from ctxgan.train import train
from ctxgan.training.config import configure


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


def printed(notebook):
    """All the text that an executed notebook's cells printed."""
    outputs = [output for cell in nbformat.read(notebook, 4).cells for output in cell.get("outputs", [])]
    return "".join(output.get("text", "") for output in outputs)


def write_notebook(path, source):
    kernel = {"name": "python3", "display_name": "python3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(source)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


def committed(checkout):
    return {path: path.read_bytes() for folder in ("results", "figures") for path in (checkout / folder).iterdir()}


def test_reproduce_writes_every_table_and_figure_but_not_over_the_committed_ones(papermill, checkout, study_folder):
    before = committed(checkout)
    done = papermill("reproduce", preset="smoke", human_study=study_folder)
    assert done.returncode == 0, done.stderr[-3000:]
    output = checkout / "runs/reproduce-smoke"
    table = pd.read_csv(output / "results/table2.csv")
    assert table.groupby(["test_set", "split"]).size().tolist() == [32, 32, 32, 32]
    assert dict(zip(table.test_set, table.level)) == {
        "textbook": "textbook",
        "synthetic": "open",
        "human-study": "open",
    }
    assert set(zip(table.model, table.features, table.loss)) == set(TABLE_2) and table.accuracy.between(0, 1).all()
    assert set(table.dropna(subset="backbone").features) == {"pretrained", "finetuned"}

    trained = {path: path.stat().st_mtime_ns for path in checkout.glob("runs/study-*/*/weights.safetensors")}
    done = papermill("paper/cell", preset="smoke", model="rnn", features="hog", loss="l2")
    assert done.returncode == 0, done.stderr[-3000:]
    assert trained == {path: path.stat().st_mtime_ns for path in checkout.glob("runs/study-*/*/weights.safetensors")}

    # Every model on every feature solves from its folder alone.
    (problem,), solved = problems(1), set()
    for path in trained:
        config = json.loads((path.parent / "config.json").read_text())["config"]
        if (kind := (config["model"], config["features"], config["data"])) not in solved:
            solved.add(kind)
            short = replace(problem, question=problem.question[2:], options=problem.options[:3])
            assert sum(solve(short, path.parent.rename(checkout / "-".join(kind))).probabilities) == pytest.approx(1)
    assert {kind[:2] for kind in solved} == {cell[:2] for cell in TABLE_2} | {
        *((model, "thumbnail") for model in ("context-rnn-gan", "rnn-gan", "rnn")),
        ("parts", "raw"),
        ("reasoner", "raw"),
        ("lstm", "raw"),
        ("conv-lstm", "raw"),
    }

    videos = pd.read_csv(output / "results/table3.csv")
    assert videos.groupby("protocol").size().to_dict() == {"5-1": 12, "10-10": 12}
    assert videos[["ce", "mse"]].notna().all(axis=None) and videos.test_set.str.contains("not MNIST").all()

    done = papermill("benchmark", preset="smoke")
    assert done.returncode == 0, done.stderr[-3000:]
    expected = {*before, checkout / "results/precision.csv"}  # a full run writes that only where there is bfloat16
    assert {checkout / path.relative_to(output) for path in output.glob("*/*")} == expected
    assert committed(checkout) == before


def test_training_scores_both_halves_and_shows_its_pictures(papermill, checkout, study_folder):
    done = papermill("train", features="siamese", preset="smoke", human_study=study_folder)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stderr.count("human-study-test: ") == 1, "the result reaches the terminal"
    assert printed(checkout / "out.ipynb").count("human-study-test: ") == 1
    (folder,) = (checkout / "runs").iterdir()
    metrics = json.loads((folder / "metrics.json").read_text())
    assert [metrics["sets"][f"human-study-{half}"]["n"] for half in ("validation", "test")] == [2, 1]
    assert metrics["low"] <= metrics["accuracy"] <= metrics["high"]
    assert metrics["accuracy"] == metrics["sets"]["synthetic-test"]["accuracy"]
    assert metrics["sets"]["textbook-test"]["n"] == metrics["sets"]["textbook-test"]["drawn"]["n"] == 20
    assert (checkout / "out.ipynb").read_text("utf-8").count('"image/png"') == 4

    assert papermill("train", features="siamese", preset="smoke").returncode == 0
    assert json.loads((folder / "metrics.json").read_text()) == metrics, "a rerun loses nothing"


def test_the_solving_notebook_and_the_command_agree(papermill, checkout, tmp_path):
    data = write_problems(checkout / "1.10", 3, "test")
    done = papermill("solve", problem="1.10")
    assert done.returncode == 0 and "right: " in done.stderr, done.stderr[-3000:]
    assert (checkout / "out.ipynb").read_text("utf-8").count('"image/png"') == 3
    subprocess.run(["ctxgan", "solve", data, "--out", tmp_path / "out"], check=True)
    tables = [pd.read_csv(folder / "solutions.csv") for folder in (checkout / "solutions/1.10", tmp_path / "out")]
    pd.testing.assert_frame_equal(*tables)
    assert tables[0].key.tolist() == [problem.answer for problem in problems(3, "test")]


def test_the_training_notebook_takes_own_data_from_the_folder_typed(papermill, checkout):
    write_problems(checkout / "01", 12)
    write_problems(checkout / "1", 3)
    done = papermill("train", "-y", "run_dir: 2024_01_05", data="01", preset="smoke")
    assert done.returncode == 0 and "11 sequences for training, 1 for validation" in done.stderr, done.stderr[-3000:]
    assert {"mse", "accuracy"} <= json.loads((checkout / "2024_01_05/metrics.json").read_text()).keys()


def test_reproduce_hands_on_paths_as_typed_and_follows_the_settings(papermill, checkout):
    (checkout / "settings.ini").write_text("[ctxgan]\nruns = ../{elsewhere}\nresults = overruled\nseeds = 7, 8\n")
    done = papermill("reproduce", preset="smoke", only="splitter", results="01")
    assert done.returncode == 0, done.stderr[-3000:]
    assert (checkout / "01/splitter.csv").exists()
    assert (checkout.parent / "{elsewhere}/reproduce-smoke/splitter.ipynb").exists()
    assert not any((checkout / name).exists() for name in ("1", "overruled", "runs"))


STAGE = """
from ctxgan.utils.progress import announce, children_on_terminal, progress
announce(f"{name} result: {sum(progress(range(5), name, delay=0, mininterval=0, miniters=1))}")
"""
RUN_INNER = """
import papermill
with children_on_terminal():
    papermill.execute_notebook("nbs/inner.ipynb", "inner.ipynb", progress_bar=False)
"""


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_the_terminal_gets_a_live_bar_and_each_notebook_one_line_for_a_stage(papermill, checkout):
    write_notebook(checkout / "nbs/inner.ipynb", "name = 'inner'" + STAGE)
    write_notebook(checkout / "nbs/outer.ipynb", "name = 'outer'" + STAGE + RUN_INNER)
    screen, terminal = os.openpty()
    with ThreadPoolExecutor() as pool, open(screen, "rb", buffering=0) as reader:
        watched = pool.submit(watch, reader)
        try:
            done = papermill("outer", stderr=terminal)
        finally:
            os.write(terminal, b"\0")
            shown = watched.result()
            os.close(terminal)
    assert done.returncode == 0, shown
    for name, notebook in {"outer": "out.ipynb", "inner": "inner.ipynb"}.items():
        assert f"\r{name}:  40%" in shown and shown.count(f"{name} result: 10") == 1
        lines = [line for line in printed(checkout / notebook).splitlines() if line.startswith(("outer", "inner"))]
        assert sorted(line.split("|")[0] for line in lines) == [f"{name} result: 10", f"{name}: 100%"]


def watch(reader):
    """What a terminal is sent, up to a null byte."""
    return b"".join(iter(lambda: reader.read(1), b"\0")).decode()


def test_the_training_notebook_takes_moving_mnist_and_names_its_test_set(papermill, checkout, tmp_path):
    (raw := tmp_path / "digits/MNIST/raw").mkdir(parents=True)
    for part, pictures in zip(("train", "t10k"), stand_ins(20)):
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, *pictures.shape) + pictures.tobytes())
    settings = {"data": "moving-mnist", "preset": "smoke", "mnist_root": tmp_path / "digits"}
    done = papermill("train", **settings)
    assert done.returncode == 0 and "10-10 on 5 videos (generated moving-mnist" in done.stderr, done.stderr[-3000:]
    assert (checkout / "out.ipynb").read_text("utf-8").count('"image/png"') == 4

    np.save(tmp_path / "digits/mnist_test_seq.npy", np.zeros((20, 3, 64, 64), np.uint8))
    (folder,) = (checkout / "runs").iterdir()
    metrics = train(configure(**settings, run_dir=folder)).metrics
    black = metrics["protocols"]["10-10"]["all black"]
    assert (metrics["test_set"], black["n"], black["mse"], black["ssim"]) == ("mnist_test_seq.npy", 3, 0, 1)


def test_the_opening_chapter_runs_and_shows_the_librarys_code(papermill, checkout):
    done = papermill("context_rnn_gan", preset="smoke")
    assert done.returncode == 0, done.stderr[-3000:]
    assert "class RecurrentGenerator" in (checkout / "out.ipynb").read_text("utf-8")
    assert not (checkout / "runs").exists()


def test_the_tutorial_runs(papermill, checkout):
    done = papermill("tutorial", preset="smoke")
    assert done.returncode == 0, done.stderr[-3000:]
    assert "(4, 72, 96) float64" in (checkout / "out.ipynb").read_text("utf-8")


@pytest.mark.parametrize(
    ("notebook", "parameters", "message"),
    [
        ("train", {"featurs": "hog"}, "Did you mean 'features'?"),
        ("train", {"model": "gru"}, "choose from context-rnn-gan, rnn-gan, rnn, feedforward"),
        ("solve", {"problme": "puzzle.png"}, "Did you mean 'problem'?"),
        ("reproduce", {"only": "table9"}, "choose from table2"),
        ("reproduce", {"prest": "smoke"}, "Did you mean 'preset'?"),
    ],
)
def test_a_wrong_parameter_stops_the_notebook_before_any_work(papermill, checkout, notebook, parameters, message):
    done = papermill(notebook, **parameters)
    assert done.returncode != 0 and message in done.stderr
    assert not (checkout / "runs").exists()
