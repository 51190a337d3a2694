"""Two processes under torchrun take the steps that one takes on the whole batch."""

import subprocess
import sys

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from ctxgan.train import main

# The reasoner draws only the first quarter of each share, which is the same problems here.
SETTINGS = {
    "context-rnn-gan": ["--features", "hog", "--batch_size", "8"],
    "reasoner": ["--size", "32", "--batch_size", "8"],
}


@pytest.mark.parametrize("model", SETTINGS)
def test_two_processes_equal_one(tmp_path, model):
    settings = ["--model", model, "--preset", "smoke", "--device", "cpu", "--precision", "float32", *SETTINGS[model]]
    settings += ["--steps", "2", "--test_problems", "5", "--validation_problems", "5", "--run_dir"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone"]
    subprocess.run(
        [*torchrun, "--local-addr", "127.0.0.1", "-m", "ctxgan.train", *settings, tmp_path / "two"], check=True
    )
    main([*settings, str(tmp_path / "one")])

    losses = [pd.read_csv(tmp_path / name / "history.csv")[["lp", "discriminator"]] for name in ("one", "two")]
    pd.testing.assert_frame_equal(*losses, rtol=1e-2)
    one, two = (load_file(tmp_path / name / "state.safetensors") for name in ("one", "two"))
    momenta = [name for name in one if name.endswith(("/exp_avg", "/mean"))]
    a, b = (torch.cat([state[name].flatten() for name in momenta]) for state in (one, two))
    assert (a - b).norm() < 0.02 * a.norm()
