"""A full disk, a rival process, hostile files and oversized input stop with the cause, and lose nothing."""

import errno
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load, save_file

from ctxgan.data.synthetic import problems
from ctxgan.reading.pages import Layout, lay_out
from ctxgan.solve import solve
from ctxgan.train import train
from ctxgan.training import loop
from ctxgan.training.config import configure
from ctxgan.training.folder import claim
from ctxgan.training.run import load_run
from ctxgan.utils.machine import to_device

TINY = {"model": "reasoner", "preset": "smoke", "size": 32, "device": "cpu", "test_problems": 5}


@pytest.fixture
def clips(tmp_path):
    video = np.full((6, 8, 32, 32), 255, np.uint8)
    for n, t in np.ndindex(6, 8):
        video[n, t, 5 * n : 5 * n + 5, t : t + 12] = 0
    np.save(tmp_path / "clips.npy", video)
    return tmp_path / "clips.npy"


@pytest.mark.parametrize("fault", ["disk", "loss"])
def test_a_fault_keeps_the_last_good_checkpoint(tmp_path, monkeypatch, clips, fault):
    whole, broken = (configure(**TINY, data=clips, run_dir=tmp_path / name) for name in ("whole", "broken"))
    train(whole)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    step, kept = loop.Step.__call__, []

    def failing(self, *rest):
        if (broken.folder / "history.csv").exists():
            kept.append((broken.folder / "state.safetensors").read_bytes())
            if fault == "disk":
                patch.setattr("os.fsync", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
            else:
                next(self.model.parameters()).data.fill_(float("nan"))
        return step(self, *rest)

    error, cause = (OSError, "No space left.*state.safetensors") if fault == "disk" else (FloatingPointError, "finite")
    with monkeypatch.context() as patch, pytest.raises(error, match=cause):
        patch.setattr(loop.Step, "__call__", failing)
        train(broken)
    assert kept == [(broken.folder / "state.safetensors").read_bytes()] and not list(broken.folder.glob("*.partial"))
    train(broken)
    assert len({(each.folder / "weights.safetensors").read_bytes() for each in (whole, broken)}) == 1


def test_a_second_process_is_turned_away(tmp_path):
    config = configure(**TINY, run_dir=tmp_path / "run")
    options = [f"--{name}={value}" for name, value in (TINY | {"run_dir": config.folder}).items()]
    with claim(config):
        second = subprocess.run([sys.executable, "-m", "ctxgan.train", *options], capture_output=True, text=True)
    assert second.returncode == 1 and "Another process is using" in second.stderr and "Traceback" not in second.stderr


def test_a_run_never_goes_on_with_other_data(tmp_path, clips):
    config = configure(**TINY, data=clips, steps=1, run_dir=tmp_path / "run")
    train(config)
    np.save(clips, np.load(clips)[::-1])
    with pytest.raises(ValueError, match="The data have changed"):
        train(config)


def test_a_fine_tuned_run_is_not_reused_after_its_start_was_retrained(tmp_path, clips):
    shared = TINY | {"data": clips, "steps": 1}
    base = train(configure(**shared, run_dir=tmp_path / "base")).config.folder
    tuned = configure(**shared, start_from=base, run_dir=tmp_path / "tuned")
    train(tuned)
    weights = (tuned.folder / "weights.safetensors").read_bytes()
    shutil.rmtree(base)
    train(tuned)  # it does not need a start that is gone
    train(configure(**shared, seed=1, run_dir=base))
    with pytest.raises(ValueError, match="weights of start_from = .*base have changed"):
        train(tuned)
    assert (tuned.folder / "weights.safetensors").read_bytes() == weights


def test_weights_with_nan_give_no_answer(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format-1/reasoner", tmp_path / "run")
    weights = load((folder / "weights.safetensors").read_bytes())
    weights["judge.direct.bias"][0] = float("nan")
    save_file(weights, folder / "weights.safetensors")
    with pytest.raises(ValueError, match="weights.safetensors is damaged: judge.direct.bias holds NaN"):
        solve(next(problems(1)), folder)


def test_a_run_goes_on_while_a_spreadsheet_holds_its_history(tmp_path, monkeypatch, clips):
    config = configure(**TINY, data=clips, steps=3, run_dir=tmp_path / "run")
    replace = Path.replace

    def as_on_windows(source, target):
        if target.name == "history.csv" and target.exists():
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Path, "replace", as_on_windows)
        assert train(config).history.step.tolist() == [1, 2, 3]
    train(config)
    assert [len(pd.read_csv(path)) for path in config.folder.glob("history*")] == [3]


def test_only_an_nvidia_gpu_is_not_waited_for():
    tensor = mock.Mock()
    for kind in ("cuda", "mps"):
        to_device(tensor, torch.device(kind))
    assert [call.kwargs["non_blocking"] for call in tensor.to.call_args_list] == [True, False]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_pickle_is_loaded(tmp_path, clips):
    trap = Trap(tmp_path / "sprung")
    np.save(tmp_path / "a.npy", np.array([trap]))
    np.savez(tmp_path / "b.npz", frames=np.array([trap]))
    (tmp_path / "c.npy").write_bytes(pickle.dumps(trap))
    for name in ("a.npy", "b.npz", "c.npy"):
        with pytest.raises(ValueError, match=f"{name}.* cannot be read as an array"):
            train(configure(**TINY, data=tmp_path / name, run_dir=tmp_path / "never"))

    config = configure(**TINY, data=clips, steps=1, run_dir=tmp_path / "run")
    train(config)
    for name in ("weights", "state"):
        (config.folder / f"{name}.safetensors").write_bytes(pickle.dumps(trap))
    with pytest.raises(ValueError, match="weights.safetensors is damaged"):
        load_run(config.folder)
    (config.folder / "weights.safetensors").unlink()
    with pytest.raises(ValueError, match="state.safetensors is damaged"):
        train(config)
    assert not trap.path.exists() and not (tmp_path / "never").exists()


def test_an_a4_scan_at_600_dpi_is_solved(tmp_path):
    (problem,) = problems(1, "validation")
    page, scan = lay_out(problem, Layout()).convert("L"), Image.new("L", (4961, 7016), 250)
    scan.paste(page.resize((4200, 4200 * page.height // page.width)), (380, 900))
    scan.save(tmp_path / "scan.jpg")
    read = solve(tmp_path / "scan.jpg").problem
    assert (len(read.question), len(read.options)) == (5, 5)


CAPPED = """
import resource, sys
from ctxgan.reading.problems import read_problem
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 60_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        read_problem(path)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    Image.new("1", (12_000, 12_000), 1).save(tmp_path / "huge.png")
    (question := tmp_path / "long/question").mkdir(parents=True)
    for k in range(500):
        (question / f"{k}.png").touch()
    command = [sys.executable, "-c", CAPPED, tmp_path / "huge.png", question.parent]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "huge.png has over 80,000,000 pixels" in said and "holds 500 pictures, and the limit is 32" in said
