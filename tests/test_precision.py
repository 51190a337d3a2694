"""Every family trains in bfloat16, which a processor without it emulates, and then answers in float32."""

import numpy as np
import pytest
import torch

from ctxgan.data.synthetic import problems
from ctxgan.models.reasoner import warps
from ctxgan.solve import solve
from ctxgan.train import train
from ctxgan.training.config import configure

DIAGRAMS = {"validation_problems": 5}
VIDEO = {"data": "moving-mnist"}
RUNS = {
    **{
        model: DIAGRAMS | {"model": model, "features": "hog", "problems": 4, "decoder_steps": 1}
        for model in ("context-rnn-gan", "rnn-gan", "rnn", "feedforward")
    },
    "reasoner": DIAGRAMS | {"model": "reasoner", "size": 32},
    "parts": DIAGRAMS | {"model": "parts"},
    "from shipped": DIAGRAMS | {"start_from": "shipped"},
    **{f"video {model}": VIDEO | {"model": model} for model in ("context-rnn-gan", "lstm", "conv-lstm", "reasoner")},
    "from shipped-video": VIDEO | {"start_from": "shipped-video"},
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_in_bfloat16_starts_like_one_in_float32_and_then_solves(tmp_path, name):
    warps._grid.cache_clear()  # so that it is first filled under autocast
    settings = RUNS[name] | {"preset": "smoke", "device": "cpu", "steps": 1, "batch_size": 2, "test_problems": 5}
    rounded, exact = (
        train(configure(**settings, precision=precision, run_dir=tmp_path / precision))
        for precision in ("bfloat16", "float32")
    )
    loss = "judge" if name == "parts" else "lp"  # that model does not learn to draw
    assert rounded.history[loss][0] != exact.history[loss][0], "bfloat16 was used"
    assert rounded.history[loss][0] == pytest.approx(exact.history[loss][0], rel=0.1)
    assert {weight.dtype for weight in rounded.model.parameters()} == {torch.float32}
    assert np.sum(solve(next(problems(1)), rounded).probabilities) == pytest.approx(1)


def test_the_warps_do_not_remember_the_precision_of_their_first_caller():
    series = torch.rand(1, 5, 32, 32, generator=torch.Generator().manual_seed(0))
    warps._grid.cache_clear()
    expected = warps.predictions(series, 2)
    warps._grid.cache_clear()
    with torch.autocast("cpu", torch.bfloat16):
        warps.predictions(series, 2)
    assert torch.equal(warps.predictions(series, 2), expected)
