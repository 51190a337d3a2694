"""Run folders survive killed processes, and those of a released format keep opening."""

import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from ctxgan.data.problem import Problem
from ctxgan.solve import solve
from ctxgan.train import main, train
from ctxgan.training.config import configure
from ctxgan.training.folder import read_config
from ctxgan.training.run import load_run

FORMAT_1 = Path(__file__).parent / "format-1"
SETTINGS = {
    "context-rnn-gan": "--features hog --steps 400 --dropout 0.2 --validation_problems 5",
    "reasoner": "--model reasoner --size 32 --steps 50 --batch_size 1 --validation_problems 5",
    "video": "--model reasoner --data moving-mixed --steps 50 --batch_size 1",
}
# Saves after every round, so that a kill is likely to land in a save.
EAGER = "from ctxgan import train; from ctxgan.training import loop; loop.CHECKPOINT_SECONDS = 0; train.main()"


def saved_settings(folder):
    """The settings that a user would type again to resume a folder."""
    saved = json.loads((folder / "config.json").read_text())["config"]
    return {name: value for name, value in saved.items() if value is not None} | {"run_dir": folder, "device": "cpu"}


def rounds(folder):
    return len(pd.read_csv(folder / "history.csv")) if (folder / "history.csv").exists() else 0


@pytest.mark.parametrize("model", SETTINGS)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, capsys, model):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    settings, rng = f"--preset smoke --device cpu --test_problems 5 {SETTINGS[model]}".split(), random.Random(model)
    module = [sys.executable, "-m", "ctxgan.train", *settings, "--run_dir"]
    subprocess.run([*module, whole], check=True)
    for target in (rng.randint(1, 15), rng.randint(20, 35)):
        process = subprocess.Popen([sys.executable, "-c", EAGER, *settings, "--run_dir", broken])
        while rounds(broken) < target and process.poll() is None:
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.wait()
        assert rounds(broken) >= target and not (broken / "weights.safetensors").exists()
    subprocess.run([*module, broken], check=True)
    weights = (whole / "weights.safetensors").read_bytes()
    assert (broken / "weights.safetensors").read_bytes() == weights

    with pytest.raises(SystemExit):
        main([*settings, "--run_dir", str(broken), "--seed", "1"])
    assert "its seed is 0, not 1" in capsys.readouterr().err
    assert (broken / "weights.safetensors").read_bytes() == weights


def test_a_folder_of_format_1_opens_predicts_and_resumes(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    bars = np.full((1, 5, 64, 64), 255, np.uint8)
    for t in range(5):
        bars[0, t, 10:30, 5 : 15 + 10 * t] = 0
    expected = json.loads((FORMAT_1 / "prediction.json").read_text())

    run = load_run(folder, "cpu")
    assert np.allclose(run.model.predict(run.model.encoder.vectors(bars))[0], expected, atol=1e-4)
    assert solve(Problem(bars[0], bars[0, :2]), folder).answer in (1, 2)
    (folder / "weights.safetensors").unlink()
    run = train(read_config(folder))
    assert np.allclose(run.model.predict(run.model.encoder.vectors(bars))[0], expected, atol=1e-4)


def test_the_command_that_made_a_folder_of_format_1_still_resumes_it(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    saved = saved_settings(folder)
    (folder / "weights.safetensors").unlink()
    config = configure(**{name: saved[name] for name in ("model", "features", "loss", "preset", "seed", "run_dir")})
    assert (config.level, config.end_to_end, config.components) == ("open", False, saved["components"])
    assert train(config).history.step.iloc[-1] == saved["steps"]


@pytest.mark.parametrize("name", ["video-reasoner", "video-conv-lstm", "video-context-rnn-gan"])
@pytest.mark.parametrize("finished", [True, False])
def test_a_video_run_of_format_1_predicts_as_it_did(tmp_path, name, finished):
    folder = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    frames = torch.zeros(1, 6, 64, 64)
    for t in range(6):
        frames[0, t, 20:30, 8 + 3 * t : 22 + 3 * t] = 1
    if not finished:
        (folder / "weights.safetensors").unlink()
        main([f"--{key}={value}" for key, value in saved_settings(folder).items()])
    forecast = load_run(folder, "cpu").model.forecast(frames, 2)[0, :, ::4, ::4]
    assert np.allclose(forecast, np.load(FORMAT_1 / "forecasts.npz")[name], atol=1e-4)


def test_a_reasoners_checkpoint_of_format_1_resumes_to_the_same_end(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "reasoner-checkpoint", tmp_path / "run")
    expected = json.loads((FORMAT_1 / "reasoner-checkpoint.json").read_text())
    before = pd.read_csv(folder / "history.csv")
    run = train(configure(**saved_settings(folder)))
    pd.testing.assert_frame_equal(run.history[: len(before)], before)
    assert np.allclose(run.history.judge, expected["judge"], atol=1e-2)
    figures = np.random.RandomState(0).randint(0, 256, (1, 8, 32, 32)).astype(np.uint8)
    assert np.allclose(run.model.score(figures[:, :5], figures[:, 5:]).scores[0], expected["scores"], atol=1e-2)


def test_a_reasoner_of_format_1_scores_as_it_did_and_can_be_gone_on_from(tmp_path):
    figures = np.random.RandomState(0).randint(0, 256, (1, 8, 32, 32)).astype(np.uint8)
    prediction = load_run(FORMAT_1 / "reasoner", "cpu").model.score(figures[:, :5], figures[:, 5:])
    assert np.allclose(prediction.scores[0], json.loads((FORMAT_1 / "reasoner-scores.json").read_text()), atol=1e-4)

    main(
        [
            "--start_from",
            str(FORMAT_1 / "reasoner"),
            "--preset",
            "smoke",
            "--steps",
            "1",
            "--run_dir",
            str(tmp_path / "on"),
        ]
    )
    # A folder that was fine-tuned from other shipped weights keeps its own shape.
    saved = json.loads((FORMAT_1 / "reasoner/config.json").read_text())
    saved["config"]["start_from"] = "shipped"
    tuned = shutil.copytree(FORMAT_1 / "reasoner", tmp_path / "tuned")
    (tuned / "config.json").write_text(json.dumps(saved))
    assert [(each.config.hidden, each.config.eye) for each in map(load_run, (tmp_path / "on", tuned))] == [(8, 1)] * 2
