"""Each sample checks its own result, so running it is its test."""

import subprocess
import sys
from pathlib import Path

import pytest

SAMPLES = sorted((Path(__file__).parent.parent / "samples").glob("*.py"))


@pytest.mark.parametrize("path", SAMPLES, ids=[path.stem for path in SAMPLES])
def test_sample_runs(path, tmp_path):
    plots = [tmp_path / "plot.png"] * ("def plot(" in path.read_text())
    done = subprocess.run([sys.executable, path, *plots], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout and all(plot.stat().st_size for plot in plots)
