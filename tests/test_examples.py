"""The examples and the README's model, run as a user would. Select them with ``-m examples``."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.examples


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_saves_its_figure(script, tmp_path):
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 10_000


def test_readme_model(tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S))
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert "skewness(alpha)" in run.stdout
