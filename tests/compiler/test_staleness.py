"""Whatever changes between two calls, the second gradient is that of the function as it is then."""

import importlib
import math
import sys
import warnings

import pytest

import ast2grad as ag
from ast2grad.compiler.cache import MOST_SIGNATURES
from tests.harness import define, settings

PROGRAM = """
import functools, types
K, TABLE, SETTINGS, MODE = 2.0, np.ones(2), {"k": 1.0}, "a"
config = types.ModuleType("config")
config.k = 1.0
def helper(x, k=1.0, *, j=1.0): return k * j * x
def thrice(x, k=1.0, *, j=1.0): return 3 * x
def make(c):
    def scaled(x): return c * x
    return scaled
scaled, bound = make(1.0), functools.partial(helper, k=1.0)
class Base:
    factor = 1.0
    def method(self, x): return self.factor * x
    @property
    def size(self): return 1.0
    def __call__(self, x): return x
class Model(Base): pass
model = Model()
def f(x):
    y = K * TABLE[0] * SETTINGS["k"] * config.k * model.size * (1 if MODE == "a" else 3) * np.positive(abs(x))
    return model(Model().method(model.method(bound(scaled(helper(y))))))
"""
CHANGES = [
    "K = 6.0",
    "K = 6",
    "K = np.array(6.0)",
    "TABLE[0] = 3",
    "TABLE = [3.0]",
    "SETTINGS['k'] = 3.0",
    "MODE = 'b'",
    "config.k = 3.0",
    "helper = thrice",
    "helper.__code__ = thrice.__code__",
    "helper.__defaults__ = (3.0,)",
    "helper.__kwdefaults__['j'] = 3.0",
    "scaled.__closure__[0].cell_contents = 3.0",
    "scaled = make(3.0)",
    "bound.keywords['k'] = 3.0",
    "abs = thrice",
    "np = types.SimpleNamespace(positive=thrice)",
    "Base.factor = 3.0",
    "model.factor = 3.0",
    "Model.factor = 3.0",
    "model.method = thrice",
    "Base.method = staticmethod(thrice)",
    "Model.method = staticmethod(thrice)",
    "Model.size = 3.0",
    "Model.__call__ = staticmethod(thrice)",
    "Model.__init__ = lambda self: setattr(self, 'factor', 3.0)",
    "model.__class__ = type('Other', (Base,), {'factor': 3.0})",
]


@pytest.mark.parametrize("compiling", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls(change, compiling):
    f = define(PROGRAM)
    with settings(compiling=compiling), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*eager mode")  # A lambda made by `exec` has no source.
        gradient = ag.differentiable(f).grad
        assert gradient(1.0) == gradient(1.0) == 2
        exec(change, f.__globals__)
        assert gradient(1.0) == f(1.0) > 2  # The function is linear.


@pytest.mark.parametrize("target", ["helper", "scaled", "bound", "model", "model.method", "f"])
def test_a_rule_registered_later(target):
    f = define(PROGRAM)
    gradient = ag.grad(f)
    assert gradient(1.0) == gradient(1.0) == 2
    ag.rule(eval(target, f.__globals__))(lambda x, *rest: (0 * rest[-1], *[None] * len(rest[:-2])))
    assert gradient(1.0) == 0


def test_a_reloaded_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    file = tmp_path / "reloaded_module.py"
    file.write_text("import math\ndef f(x):\n    return 2 * math.sin(x)\n")
    module = importlib.import_module("reloaded_module")
    old, caller = ag.grad(module.f), ag.grad(lambda x: module.f(x))
    assert old(0.0) == caller(0.0) == 2
    file.write_text("import math\ndef f(x):\n    return 30 * math.sin(x)\n")
    importlib.reload(module)
    assert (old(0.0), caller(0.0), ag.grad(module.f)(0.0)) == (2, 30, 30)
    del sys.modules["reloaded_module"]


def test_a_cell_that_is_run_again(tmp_path, monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    # History is saved by a thread that would outlive the test, and slow every later one that uses a queue.
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    for cell in [
        "import math, ast2grad as ag\nseen = []",
        "def inner(x): return 2 * math.sin(x)",
        "@ag.differentiable\ndef outer(x): return inner(x)\nseen.append(outer.grad(0.0))",
        "def inner(x): return 3 * math.sin(x)\nseen.append(outer.grad(0.0))",
        "def inner(x): return 2 * math.sin(x)",
        "seen.append(outer.grad(0.0))",
    ]:
        shell.run_cell(cell).raise_error()
    assert shell.user_ns["seen"] == [2, 3, 2]


def test_too_many_signatures_warn_and_stay_right():
    gradient = ag.grad(lambda x, label: math.sin(x) * len(label))
    for n in range(MOST_SIGNATURES):
        assert gradient(0.0, "a" * n) == n
    with pytest.warns(RuntimeWarning, match=f"more than {MOST_SIGNATURES} different signatures"):
        assert [gradient(0.0, "b" * n) for n in range(1, 20)] == list(range(1, 20))
        compiles = ag.cache_info().compiles
        assert [gradient(0.0, "c" * n) for n in range(1, 500)] == list(range(1, 500))
    assert ag.cache_info().compiles == compiles
