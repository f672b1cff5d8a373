"""The examples in the README and the docs run, and their links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import define

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(page):
    return define("".join(blocks(page, "python")) + "\ndef end(): pass\n").__globals__


def test_the_readme_shows_the_text_that_its_example_prints(capsys):
    run(ROOT / "README.md")
    assert blocks(ROOT / "README.md", "text")[0] in capsys.readouterr().out


def test_the_examples_of_the_api():
    assert run(ROOT / "docs" / "api.md")["energy"].__name__ == "energy"


def test_the_examples_of_rules():
    assert ag.grad(run(ROOT / "docs" / "rules.md")["residual"])(2.0, np.linspace(0, 1, 5)) == 0


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_links(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / name if name else page).read_text(encoding="utf-8"), re.M)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
