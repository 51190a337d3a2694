"""Run folders survive killed processes, and those of a released format keep opening."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from ctxgan.train import train
from ctxgan.training.run import load_run, read_config

FORMAT_1 = Path(__file__).parent / "format-1"
SETTINGS = ["--preset", "smoke", "--features", "hog", "--device", "cpu", "--steps", "400", "--dropout", "0.2"]
# Saves after every round, so that a kill is likely to land in a save.
EAGER = "from ctxgan import train; from ctxgan.training import loop; loop.CHECKPOINT_SECONDS = 0; train.main()"


def rounds(folder):
    return len(pd.read_csv(folder / "history.csv")) if (folder / "history.csv").exists() else 0


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    module = [sys.executable, "-m", "ctxgan.train", *SETTINGS, "--run_dir"]
    subprocess.run([*module, whole], check=True)
    for target in (10, 40):
        process = subprocess.Popen([sys.executable, "-c", EAGER, *SETTINGS, "--run_dir", broken])
        while rounds(broken) < target and process.poll() is None:
            time.sleep(0.005)
        process.kill()
        process.wait()
        assert rounds(broken) >= target and not (broken / "weights.safetensors").exists()
    subprocess.run([*module, broken], check=True)
    weights = (whole / "weights.safetensors").read_bytes()
    assert (broken / "weights.safetensors").read_bytes() == weights

    refused = subprocess.run([*module, broken, "--seed", "1"], capture_output=True, text=True)
    assert refused.returncode == 1 and "its seed is 0, not 1" in refused.stderr and "Traceback" not in refused.stderr
    assert (broken / "weights.safetensors").read_bytes() == weights


def test_a_folder_of_format_1_opens_predicts_and_resumes(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    bars = np.full((1, 5, 64, 64), 255, np.uint8)
    for t in range(5):
        bars[0, t, 10:30, 5 : 15 + 10 * t] = 0
    expected = json.loads((FORMAT_1 / "prediction.json").read_text())

    run = load_run(folder, "cpu")
    assert np.allclose(run.predict(run.encoder.vectors(bars))[0], expected, atol=1e-4)
    (folder / "weights.safetensors").unlink()
    run = train(read_config(folder))
    assert np.allclose(run.predict(run.encoder.vectors(bars))[0], expected, atol=1e-4)
