"""Results replace their own earlier versions, and nothing else."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ctxgan import batch
from ctxgan.batch import solve_all
from ctxgan.cli import main
from ctxgan.data.synthetic import write_problems
from ctxgan.predict import predict, save_prediction
from ctxgan.solve import solve
from ctxgan.utils.outputs import RECORD, outputs_for


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def put(name, content=b"the user's own"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def puzzle(name, figures=3):
    """A row of boxes with a bar that grows."""
    page = np.full((140, 120 * figures + 20), 255, np.uint8)
    for k in range(figures):
        box = page[20:120, 20 + 120 * k : 120 + 120 * k]
        box[:] = 0
        box[2:-2, 2:-2] = 255
        box[40:60, 15 : 35 + 15 * k] = 0
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(page).save(name)
    return name


def clip(name):
    Path(name).mkdir(parents=True)
    for t in range(4):
        frame = np.zeros((32, 32), np.uint8)
        frame[10:18, 2 * t : 2 * t + 8] = 255
        Image.fromarray(frame).save(f"{name}/{t}.gif")
    return name


def write(source, content=b"result", out=None):
    outputs = outputs_for(Path(source), ["generated/a.png"], out, Path("results/a"))
    outputs.write("generated/a.png", content)
    return outputs.folder.name


@pytest.mark.parametrize("own", ["solutions.csv", "solution.png", "generated/puzzle.png", "generated"])
def test_a_file_of_the_users_stops_the_run_before_any_work(own):
    puzzle("puzzle.png")
    put(f"out/{own}")
    before = files()
    with mock.patch.object(batch, "open_model") as opened, pytest.raises(ValueError, match=Path(own).name):
        solve_all("puzzle.png", out="out")
    assert files() == before and not opened.called


def test_the_input_is_never_replaced():
    puzzle("solution.png")
    save_prediction(clip("clip"), out=".")
    before = files()
    with pytest.raises(ValueError, match="solution.png is the input"):
        solve_all("solution.png", out=".")
    with pytest.raises(ValueError, match="predicted.gif is the input"):
        save_prediction("predicted.gif", out=".")
    assert files() == before


def test_inputs_of_one_name_keep_their_own_folders(capsys):
    for _ in range(2):
        main(["solve", puzzle("week1/puzzle.png", 3)])
        main(["solve", puzzle("week2/puzzle.png", 4)])
    read = {path.parent.name: pd.read_csv(path).figures[0] for path in Path().glob("solutions/*/solutions.csv")}
    assert read == {"puzzle": 3, "puzzle-2": 4} and "puzzle-2" in capsys.readouterr().out
    assert [save_prediction(clip(f"week{k}/clip"))[1].name for k in (1, 2)] == ["clip", "clip-2"]


def test_an_input_is_known_by_any_path_after_an_edit_and_after_the_project_moves(monkeypatch):
    put("a.png")
    Path("link.png").symlink_to("a.png")
    assert write("a.png", b"first") == "a"
    put("edited.png", b"edited")
    Path("edited.png").replace("a.png")
    for number, spelling in enumerate(["link.png", "results/../a.png", Path("a.png").absolute()]):
        assert write(spelling, bytes([number])) == "a"
    monkeypatch.chdir(shutil.copytree(".", "../moved/deeper"))
    assert write("a.png", b"last") == "a" and Path("results/a/generated/a.png").read_bytes() == b"last"


def test_a_numbered_folder_is_kept_when_the_first_is_free_again():
    put("a.png")
    put("a.jpg")
    assert [write("a.png"), write("a.jpg")] == ["a", "a-2"]
    shutil.rmtree("results/a")
    assert [write("a.jpg"), write("a.png")] == ["a-2", "a"]


def test_a_link_in_place_of_a_result_is_the_users():
    put("a.png")
    write("a.png", out="out")
    result = Path("out/generated/a.png")
    result.symlink_to(result.rename("kept.png").absolute())
    with pytest.raises(ValueError, match="not written by ctxgan"):
        write("a.png", out="out")
    Path("kept.png").unlink()
    with pytest.raises(ValueError, match="not written by ctxgan"):
        write("a.png", out="out")


def test_a_run_that_died_while_writing_is_no_obstacle():
    put("a.png")
    write("a.png", b"first", "out")
    with mock.patch("os.fsync", side_effect=SystemExit), pytest.raises(SystemExit):
        write("a.png", b"second", "out")
    with Path("out", RECORD).open("a") as record:
        record.write('\n["generated/a.png", "12')
    for content in (b"third", b"fourth"):
        write("a.png", content, "out")
    assert Path("out/generated/a.png").read_bytes() == b"fourth"


def test_problems_of_like_names_each_get_a_drawing():
    for name in ("a.png", "a.jpg", "A.PNG.bmp", "b.png", "B.jpg"):
        puzzle(f"set/{name}")
    drawings = solve_all("set").folder.glob("generated/*")
    assert len({path.name.lower() for path in drawings}) == 5


def test_results_among_the_inputs_are_not_read():
    puzzle("set/a.png")
    solve_all("set/a.png", out="set/one")
    for out in ("set", "set", "set/deep/down", None):
        assert [row["problem"] for row in solve_all("set", out=out).rows] == ["a"]
    expected = predict(clip("clip"), 2)
    for out in ("clip", "clip", "clip/out", None):
        assert np.array_equal(save_prediction("clip", 2, out=out)[0], expected)


def test_a_problem_folder_that_holds_results_is_still_a_problem():
    write_problems("set", 2, "validation")
    for _ in range(2):
        assert solve_all("set", out="set/validation-00001").score["n"] == 2


def test_ctrl_c_keeps_the_answers_so_far(capsys):
    write_problems("set", 3, "validation")
    first = solve("set/validation-00001")
    with (
        mock.patch.object(batch, "solve", side_effect=[first, KeyboardInterrupt]),
        pytest.raises(SystemExit, match="130"),
    ):
        main(["solve", "set", "--out", "out"])
    table = pd.read_csv("out/solutions.csv")
    assert table.answer[0] == first.answer and table.error.notna().tolist() == [False, True, True]
    assert "answers so far" in capsys.readouterr().err
    solve_all("set", out="out")
    assert pd.read_csv("out/solutions.csv").answer.count() == 3

    with mock.patch.object(batch, "solve", side_effect=[first, KeyboardInterrupt]), pytest.raises(SystemExit):
        main(["solve", "set", "--out", "out"])
    assert "solutions-2.csv" in capsys.readouterr().err
    counts = [pd.read_csv(f"out/{name}.csv").answer.count() for name in ("solutions", "solutions-2")]
    assert counts == [3, 1], "an interrupted rerun leaves the whole table"


def test_a_table_that_a_spreadsheet_holds_loses_no_batch():
    solve_all(puzzle("a.png", 3), out="out")

    def locked(method, position):
        def call(*arguments, **named):
            if Path(arguments[position]).name == "solutions.csv" and "rb" not in arguments:
                raise PermissionError(13, "Permission denied")
            return method(*arguments, **named)

        return call

    before = files()
    with mock.patch.object(Path, "open", locked(Path.open, 0)), pytest.raises(PermissionError, match="Close it"):
        solve_all("a.png", out="out")
    assert files() == before
    with (
        mock.patch.object(Path, "replace", locked(Path.replace, 1)),
        pytest.raises(PermissionError, match="solutions-2.csv"),
    ):
        solve_all(puzzle("a.png", 4), out="out")
    assert [pd.read_csv(f"out/{name}.csv").figures[0] for name in ("solutions", "solutions-2")] == [3, 4]


def test_a_named_gif_replaces_only_a_gif_that_was_predicted():
    clip("clip")
    for frames, steps in (("clip", 1), ("clip", 2), (np.eye(32)[None].repeat(3, 0), 1), ("clip", 3)):
        predict(frames, steps, gif="clip/ahead.gif")
    with Image.open("clip/ahead.gif") as saved:
        assert saved.n_frames == 4 + 3
    put("mine.gif")
    before = files()
    for frames, gif in (("clip", "clip/3.gif"), ("clip/ahead.gif", "clip/ahead.gif"), ("clip", "mine.gif")):
        with pytest.raises(ValueError, match=Path(gif).name):
            predict(frames, gif=gif)
    assert files() == before
