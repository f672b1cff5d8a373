"""The examples in the page on rules run."""

import pathlib
import re

import numpy as np

import ast2grad as ag
from tests.harness import define


def test_examples_in_the_page_on_rules():
    page = (pathlib.Path(__file__).parents[2] / "docs" / "rules.md").read_text()
    residual = define("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    assert ag.grad(residual)(2.0, np.linspace(0, 1, 5)) == 0
