"""The examples of docs/developing.md run as they stand, and leave the test set alone."""

import json
import re
import subprocess
import sys
from pathlib import Path

from ctxgan.data.synthetic import problems

PAGE = Path(__file__).parent.parent / "docs/developing.md"
AFTERWARDS = """
import json
from pathlib import Path

from ctxgan.data.synthetic import problems
from ctxgan.solve import solve

found = {"test set": [[each.description, int(each.options.sum())] for each in problems(50, "test")]}
for folder in Path("runs").iterdir():
    found[folder.name] = solve(next(problems(1)), folder).probabilities
Path("found.json").write_text(json.dumps(found))
"""


def test_each_example_trains_a_run_that_solves(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    # Each has a namespace of its own, so it cannot lean on another's imports.
    script = "".join(f"exec({example!r}, {{'__name__': '__main__'}})\n" for example in examples) + AFTERWARDS
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]

    found = json.loads((tmp_path / "found.json").read_text())
    assert found.pop("test set") == [[each.description, int(each.options.sum())] for each in problems(50, "test")]
    assert found.keys() == {"rule", "feature", "model", "family", "video"}
    assert all(abs(sum(probabilities) - 1) < 1e-6 for probabilities in found.values())
    assert json.loads((tmp_path / "runs/family/config.json").read_text())["config"]["kernel"] == 7
