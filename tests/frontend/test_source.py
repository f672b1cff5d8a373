"""Source is found wherever users write functions, and never taken from text that has changed."""

import doctest
import importlib
import pathlib
import subprocess
import sys
import zipfile

import pytest

import ast2grad as ag
from ast2grad.frontend.source import syntax_tree
from tests.harness import settings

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


def test_exec_under_the_command_line_is_not_called_edited():
    done = python("-c", "import ast2grad as ag\nexec('f = lambda x: x * x')\nprint(ag.grad(f)(3.0))")
    assert (done.stdout, done.stderr.count("eager mode"), done.stderr.count("changed")) == ("6.0\n", 1, 0)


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


@pytest.fixture
def importing(tmp_path, monkeypatch):
    """Imports a module whose file, in a folder or a zip archive, holds the given bytes."""

    def load(data, zipped=False):
        if zipped:
            with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
                archive.writestr("saved_module.py", data)
        else:
            (tmp_path / "saved_module.py").write_bytes(data)
        monkeypatch.syspath_prepend(tmp_path / "code.zip" if zipped else tmp_path)
        return importlib.import_module("saved_module")

    yield load
    sys.modules.pop("saved_module", None)


ORIGINAL = """import numpy as np
def f(x, y=4.0):
    for i in (1, 2):
        if y > 1:
            y = np.clip(x / y, a_min=0, a_max=9) * 2
            break
        y = -y
    z = y
    return z
"""
EDITS = [
    ("* 2", "* 3"),
    ("* 2", "+ 2"),
    ("* 2", "* ("),
    ("x / y", "y / x"),
    ("a_min=0, a_max=9", "a_max=0, a_min=9"),
    ("break", "pass "),
    ("break", "continue"),
    ("            break", "        break"),
    ("    z = y", "        z = y"),
    ("z = y", "y = z"),
    ("(x, y=", "(y, x="),
    ("(1, 2)", "(    )"),
    ("import", "\nimport"),
]


@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_edited_file_is_not_trusted(importing, edit):
    module = importing(ORIGINAL.encode())
    pathlib.Path(module.__file__).write_text(ORIGINAL.replace(*edit))
    with pytest.raises(ag.SourceError, match="has changed"):
        syntax_tree(module.f)
    with pytest.warns(UserWarning, match="has changed"):
        assert ag.grad(module.f)(1.0) == 0.5


def test_an_edit_beside_an_assertion_is_not_trusted(tmp_path):
    text = """import pathlib, pytest, ast2grad as ag
def f(x, y):
    assert y > 0
    return x / y
def test():
    file = pathlib.Path(__file__)
    file.write_text(file.read_text().replace("x / y", "y / x"))
    with pytest.warns(UserWarning, match="has changed"):
        assert ag.grad(f)(1.0, 4.0) == 0.25
"""
    (tmp_path / "test_edited.py").write_text(text)
    python("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", tmp_path / "test_edited.py")


PLAIN = "import math\ndef f(x):\n    for _ in range(2):\n        x = 2 * math.sin(x)\n    return x\n"
SAVED = {
    "CRLF": PLAIN.replace("\n", "\r\n").encode(),
    "CR": PLAIN.replace("\n", "\r").encode(),
    "a BOM": PLAIN.encode("utf-8-sig"),
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "no last newline": PLAIN.rstrip().encode(),
    "a form feed": PLAIN.replace("def", "\f\n# \x1c \u2028 \x85\ndef").encode(),
    "a coding line": ("# coding: latin-1\n" + PLAIN.replace("x", "é").replace("return", "'ß'; return")).encode(
        "latin-1"
    ),
    "non-ASCII names": PLAIN.replace("x", "ﬁ温度").replace("_", "ε").encode(),
    "continuations": PLAIN.replace("2 * ", "2 \\\n* \\\n  ").replace("sin(x)", "sin(\nx\n)").encode(),
    "string annotations": PLAIN.replace("f(x)", "f(x: 'No[such') -> 'thing'").replace("x = ", "x: 'Nor' = ").encode(),
    "postponed annotations": f"from __future__ import annotations\n{PLAIN}".replace("f(x)", "f(x: Missing)").encode(),
    "unindented lines in a nested function": b"""import math
def outer():
    if True:
        def f(x):
# a comment
            text = '''
def f(x): return x
'''
            return len(text.split()) * math.sin(x)
    return f
f = outer()
""",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compiling", [True, False])
@pytest.mark.parametrize("zipped", [False, True], ids=["file", "zip"])
@pytest.mark.parametrize("case", SAVED)
def test_source_as_people_save_it(importing, case, zipped, compiling):
    f = importing(SAVED[case], zipped).f
    with settings(compiling=compiling):
        assert (ag.grad(f)(0.0), ag.grad(ag.grad(f))(0.0)) == (4, 0)
