"""Each sample checks its own result, so running it is its test."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SAMPLES = sorted((Path(__file__).parent.parent / "samples").glob("*.py"))


@pytest.mark.parametrize("path", SAMPLES, ids=[path.stem for path in SAMPLES])
def test_sample_runs(path, tmp_path):
    text = path.read_text()
    if "import torch" in text and importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    plots = [tmp_path / "plot.png"] if "def plot(" in text else []
    done = subprocess.run([sys.executable, path, *plots], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout and all(plot.stat().st_size for plot in plots)
