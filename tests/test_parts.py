"""The reasoner over parts, as users meet it."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

from ctxgan.cli import main
from ctxgan.data.problem import Problem
from ctxgan.data.synthetic import problems, write_problems
from ctxgan.solve import solve
from ctxgan.train import train
from ctxgan.training.config import configure
from ctxgan.training.run import load_run


def write_rows(folder, colour):
    """Rows of 1 to 4 dots, and three options of which the second has 5."""
    for part, counts in {"question": [1, 2, 3, 4], "options": [3, 5, 6]}.items():
        (folder / part).mkdir(parents=True)
        for number, count in enumerate(counts, 1):
            picture = Image.new("RGB", (300, 300), "white")
            for k in range(count):
                ImageDraw.Draw(picture).circle((35 + 45 * k, 150), 14, colour)
            picture.save(folder / part / f"{number}.png")
    return folder


def test_the_command_prints_the_rule_and_draws_in_the_puzzles_size_and_colour(tmp_path, capsys):
    main(["solve", str(write_rows(tmp_path / "dots", "blue")), "--out", str(tmp_path / "out")])
    (row,) = pd.read_csv(tmp_path / "out/solutions.csv").itertuples()
    assert row.answer == 2 and "go 1, 2, 3, 4, so 5 come next." in row.explanation
    assert row.explanation in capsys.readouterr().out
    drawing = np.asarray(Image.open(tmp_path / "out/generated/dots.png"))
    assert drawing.shape == (300, 300, 3)
    assert drawing[150, [35 + 45 * 4, 35 + 45 * 5]].tolist() == [[0, 0, 255], [255, 255, 255]]


def test_a_series_without_a_rule_gets_no_explanation():
    blank = np.full((4, 128, 128), 255, np.uint8)
    solution = solve(Problem(blank, blank))
    assert solution.explanation == [] and "No rule was found" in repr(solution)
    assert solution.probabilities == pytest.approx([0.25] * 4, abs=1e-3)


def test_the_pixel_reasoner_refuses_a_gap_and_gives_no_reasons():
    problem = next(problems(1))
    assert "rule" not in repr(solve(problem, "shipped-pixels"))
    with pytest.raises(ValueError, match="only find the last figure"):
        solve(Problem(problem.question, problem.options, gap=2), "shipped-pixels")


def test_it_is_fine_tuned_on_own_puzzles_and_resumes(tmp_path):
    data = write_problems(tmp_path / "book", 12)
    settings = {"model": "parts", "preset": "smoke", "start_from": "shipped", "data": data}
    config = configure(**settings, device="cpu", run_dir=tmp_path / "run")
    tuned = train(config).model.discriminator.log_weights
    assert 0 < (tuned - load_run("shipped", "cpu").model.discriminator.log_weights).abs().max() < 0.05
    (config.folder / "weights.safetensors").unlink()
    assert train(config).model.discriminator.log_weights.equal(tuned)


def test_the_shipped_weights_still_answer_as_their_folder_records():
    """Saved weights read what `features/parts` measures, so a change there must not change their answers."""
    run = load_run("shipped", "cpu")
    recorded = run.metrics["sets"]["synthetic-test"]["picks"]
    assert "".join(str(solve(problem, run).answer) for problem in problems(12, "test")) == recorded[:12]
