"""Two gloo processes under torchrun take the steps that one takes on the whole batch, and a killed job resumes."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import torch
from safetensors.torch import load_file, save_file

from ctxgan.train import main, open_data
from ctxgan.training.config import configure
from ctxgan.training.families import family_of
from ctxgan.training.loop import new_model
from ctxgan.training.step import Step
from ctxgan.utils.distributed import own_share, process_group, rank

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]
# A reasoner paints only the first quarter of each share, which is the same problems with a batch of 8.
MODELS = {
    **{name: {"model": name, "features": "hog"} for name in ("context-rnn-gan", "rnn-gan", "rnn", "feedforward")},
    "reasoner": {"model": "reasoner", "size": 32},
    **{
        f"video {name}": {"model": name, "data": "moving-mnist"}
        for name in ("context-rnn-gan", "lstm", "conv-lstm", "reasoner")
    },
}


def updates(folder):
    """For every model: each weight's gradient in one step on this process's share, and the weights after it."""
    found = {}
    for name, settings in MODELS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        config = configure(preset="smoke", batch_size=8, device="cpu", run_dir=folder / name, **settings)
        family = family_of(config)
        data = open_data(config)
        model = new_model(config, data)
        batches = family.batches(config, model, data, [range(1)], own_share())
        torch.manual_seed(1)
        (batch,) = batches
        Step(model.network, family.optimiser(config, model))(batch, 1e-3)
        for key, weight in model.network.named_parameters():
            found |= {f"{name}/{key}/gradient": weight.grad.contiguous(), f"{name}/{key}/weight": weight.detach()}
        found[f"{name}/share"] = torch.tensor(len(batch[0]))
    return found


def test_one_update_of_two_processes_equals_that_of_one_for_every_model(tmp_path):
    subprocess.run([*TORCHRUN, __file__, tmp_path / "two"], check=True)
    one, first, second = updates(tmp_path / "one"), *(load_file(tmp_path / f"two/{k}.safetensors") for k in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert all(any(player in key for key in one) for player in ("generator", "discriminator"))
    for key, whole in one.items():
        if key.endswith("share"):
            assert (whole, first[key]) == (8, 4)
        elif key.endswith("gradient"):
            assert (first[key] - whole).norm() <= 1e-3 * whole.norm() + 1e-5, key
        else:  # Adam's first step is the gradient's sign, which rounding decides where the gradient is all but zero
            clear = one[key.removesuffix("weight") + "gradient"].abs() > 1e-5
            torch.testing.assert_close(first[key][clear], whole[clear], rtol=0, atol=5e-5, msg=key)


def test_a_killed_job_resumes_and_ends_where_one_process_does(tmp_path):
    settings = [
        "--preset",
        "smoke",
        "--device",
        "cpu",
        "--features",
        "hog",
        "--loss",
        "l2",
        "--steps",
        "200",
        "--learning_rate",
        "1e-4",
        "--run_dir",
    ]
    (script := tmp_path / "eager.py").write_text(
        "from ctxgan import train; from ctxgan.training import loop; loop.CHECKPOINT_SECONDS = 0; train.main()"
    )
    job = psutil.Popen([*TORCHRUN, script, *settings, two := tmp_path / "two"])
    while not (two / "history.csv").exists() and job.poll() is None:
        time.sleep(0.005)
    for process in (killed := [*job.children(recursive=True), job]):
        process.kill()
    psutil.wait_procs(killed, 5)
    assert (two / "state.safetensors").exists() and not (two / "weights.safetensors").exists()

    done = subprocess.run([*TORCHRUN, "-m", "ctxgan.train", *settings, two], check=True, capture_output=True, text=True)
    assert done.stdout.count("synthetic-test") == 1, "one process reports"
    main([*settings, str(tmp_path / "one")])
    weights = (load_file(tmp_path / name / "weights.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)


if __name__ == "__main__":
    with process_group(torch.device("cpu")):
        save_file(updates(folder := Path(sys.argv[1])), folder / f"{rank()}.safetensors")
