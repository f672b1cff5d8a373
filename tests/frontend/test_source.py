"""Source is found wherever users write functions, and never taken from text that has changed."""

import doctest
import importlib
import pathlib
import subprocess
import sys

import pytest

import ast2grad as ag
from ast2grad.frontend.source import syntax_tree

# `math.sin` needs source mode, so a fallback to eager mode would fail.
PROGRAM = (
    "import math, ast2grad as ag\ndef f(x):\n    return math.sin(x) * (lambda y: 2 * y)(3.0)\nprint(ag.grad(f)(0.0))"
)


def python(*arguments, **options):
    root = pathlib.Path(ag.__file__).parents[1]
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=root, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("arguments", [["-c", PROGRAM], ["-W", "error", "-c", PROGRAM, "extra"], ["-Bc" + PROGRAM]])
def test_command_line(arguments):
    assert python(*arguments).stdout == "6.0\n"


def test_standard_input_falls_back():
    done = python("-", input="import ast2grad as ag\nprint(ag.grad(lambda x: x * x)(3.0))")
    assert (done.stdout, done.stderr.count("eager mode")) == ("6.0\n", 1)


def test_ipython(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [
        PROGRAM,
        "%precision 3\ndef f(x):\n    return math.sin(2 * x)\nprint(ag.grad(f)(0.0))",
        "%%capture out\ndef f(x):\n    return math.sin(3 * x)\nd = ag.grad(f)(0.0)",
        "print(d)",
    ]
    script = f"import IPython\nfor cell in {cells}: IPython.InteractiveShell.instance().run_cell(cell, True)"
    assert python("-c", script).stdout.split() == ["6.0", "2.0", "3.0"]


def test_doctest():
    text = """
    >>> import math, ast2grad as ag
    >>> def f(x):
    ...     return math.sin(x) * 2
    >>> ag.grad(f)(0.0), ag.grad(lambda x: 3 * math.sin(x))(0.0)
    (2.0, 3.0)
    """
    test = doctest.DocTestParser().get_doctest(text, {}, "example", None, 0)
    assert doctest.DocTestRunner().run(test) == (0, 3)


def test_function_whose_assertions_pytest_rewrote():
    def f(x):
        assert x > 0 and float(x) < 5, "out of range"
        return float(x) * x

    assert ag.grad(f)(3.0) == 6


def test_lambdas_on_one_line():
    functions = [lambda x: 2 * float(x), lambda x: 3 * float(x), (lambda k: lambda x: k * float(x))(4)]
    assert [ag.grad(f)(1.0) for f in functions] == [2, 3, 4]


@pytest.mark.parametrize("edited", ["x * 3", "x + 2", "2 * x", "x * (", "y * 2"])
def test_edited_file_is_not_trusted(tmp_path, monkeypatch, edited):
    file = tmp_path / "edited_module.py"
    file.write_text("def f(x):\n    return x * 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "edited_module", raising=False)
    f = importlib.import_module("edited_module").f
    file.write_text(f"def f(x):\n    return {edited}\n")
    with pytest.raises(ag.SourceError, match="has changed"):
        syntax_tree(f)
    with pytest.warns(UserWarning, match="has changed"):
        assert ag.grad(f)(1.0) == 2
