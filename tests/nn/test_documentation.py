"""The examples in the page on networks run, and do what it says."""

import pathlib
import re

from tests.harness import define


def test_examples(tmp_path, monkeypatch):
    page = (pathlib.Path(__file__).parents[2] / "docs" / "networks.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = define("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))).__globals__
    assert names["value"] < 0.1
    assert list(names["d_head"]) == ["weight", "bias"]
