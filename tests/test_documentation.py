"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import ast2grad as ag
from ast2grad.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "samples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    program = "".join(blocks(page, "python"))
    for framework in re.findall(r"^import (torch|jax)$", program, re.M):
        pytest.importorskip(framework)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "example.py").write_text(program, encoding="utf-8")
    runpy.run_path(str(tmp_path / "example.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for shown in re.findall(
        r"```python\n[^`]*```\n[^`#]*?```text\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    ):
        assert shown in printed


@pytest.mark.parametrize(
    "command", re.findall(r"^ast2grad (.*)", "".join(blocks(ROOT / "docs" / "export.md", "sh")), re.M)
)
def test_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert main([word.replace("samples/", f"{ROOT}/samples/") for word in shlex.split(command)]) == 0


def test_every_public_name_is_in_the_api():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in ag.__all__ if not re.search(rf"`(with )?{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
