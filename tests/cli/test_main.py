import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.cli import examples
from ast2grad.cli.main import main

PROGRAM = """import numpy as np, ast2grad as ag
from cli_neighbour import SCALE
print("imported")

def energy(x, k, power=2):
    return SCALE * k * np.sum(x**power)

@ag.differentiable(argnums=1)
def decorated(x, k):
    return x * k * k

@ag.primitive
def opaque(x):
    return x * x

def blocked(x):
    return opaque(x)

def failing(x):
    raise KeyError("two\\nlines")

wrong = ag.primitive(lambda x: x * x)
ag.rule(wrong)(lambda x, out, dout: (dout,))
second = ag.hessian(energy)
if __name__ == "__main__":
    raise SystemExit("run as a script")
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "cli_model.py").write_text(PROGRAM)
    (tmp_path / "cli_neighbour.py").write_text("SCALE = 0.5")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(command):
        code = main(command.split())
        out, err = capsys.readouterr()
        return code, out, err.removeprefix("imported\n")

    yield run
    for name in [name for name in sys.modules if name.startswith("cli_")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("show cli_model.py:energy f64[3] -1e-3", "return d_x,"),
        ("show cli_model:energy --argnums 0,1 2x3 2.0 power=3", "return d_x, d_k"),
        ("show cli_model.py:energy", "# For x"),
        ("show cli_model.py:decorated 1.0 2.0", "return d_k,"),
        ("show cli_model.py:decorated.value_and_grad 1.0 2.0 --color always", "\x1b[35mdef\x1b[0m"),
        ("show cli_model.py:energy 1.0 2.0 --order 2", "energy_grad_backward"),
        ("ssa cli_model.py:energy f32[3] 2.0", "float32[:]"),
        ("explain cli_model.py:energy [1.0,2.0] 2.0", "differentiated"),
        ("check cli_model.py:energy c128[2] 2.0 --argnums all --order 2", "ok"),
        ("export cli_model.py:second f64[3] 2.0", "def energy_hessian(x, k, power=2)"),
        ("export cli_model.py:energy f64[3] 2.0 --transform value_and_grad", "def energy_value_and_grad("),
        ("show cli_model.py:energy f64[3] 2.0 --transform hessian --sparse", "# Forward mode, 1 colour."),
    ],
)
def test_commands(run, command, expected):
    code, out, err = run(command)
    assert (code, err) == (0, "")
    assert expected in out and "imported" not in out and ("\x1b" in out) == ("always" in command)


def test_files_in_and_out(run):
    np.save("x.npy", np.ones((2, 2), "f4"))
    assert run("export cli_model.py:energy x.npy 2.0 -o cli_out.py")[:2] == (0, "")
    assert examples.load("cli_out.py:energy_grad")(np.ones((1, 3), "f4"), 3.0).tolist() == [[3, 3, 3]]
    assert run("ssa cli_model.py:energy x.npy 2.0 -o graph.svg")[0] == 0
    assert ElementTree.parse("graph.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize(
    ("command", "code", "expected"),
    [
        ("", 2, "command"),
        ("shew cli_model.py:energy", 2, "invalid choice"),
        ("show cli_model.py", 2, "names no function"),
        ("show missing.py:f", 2, "no file"),
        ("show missing.deeper:f", 2, "no module"),
        ("show cli_model.py:energi", 2, "has no 'energi'"),
        ("show cli_model.py:SCALE", 2, "cannot be called"),
        ("show cli_model.py:energy 1.0", 2, "missing a required argument: 'k'"),
        ("show cli_model.py:energy q7[3] 1.0", 2, "not a dtype"),
        ("show cli_model.py:energy exit() 1.0", 2, "cannot read the argument"),
        ("show cli_model.py:energy cli_model.npy 1.0", 2, "cannot read cli_model.npy"),
        ("show cli_model.py:energy --order 0", 2, "positive"),
        ("show cli_model.py:energy --sparse", 2, "needs --transform"),
        ("show cli_model.py:energy 1.0 1.0 --argnums 7", 1, "argument 7"),
        ("check cli_model.py:wrong 2.0", 1, "finite differences give 4"),
        ("check cli_model.py:blocked 2.0", 1, "cli_model.py:17: "),
        ("check cli_model.py:failing 2.0", 1, "cli_model.py:20: KeyError"),
        ("export cli_model.py:blocked 2.0", 1, "cannot be exported"),
        ("export cli_model.py:energy 1.0 1.0 -o nowhere/out.py", 1, "nowhere/out.py"),
    ],
)
def test_errors_take_one_line(run, command, code, expected):
    got, out, err = run(command)
    assert (got, out, err.count("\n")) == (code, "", 1)
    assert err.startswith("ast2grad: error: ") and expected in err


def test_example_arguments():
    args, kwargs = examples.parse(["[[1,2],[3,4]]", "({'a':[0.5]},'x=y')", "i32[2]", "f64[]", "n=0x10"], 0)
    assert repr(args[:2]) == repr([np.array([[1, 2], [3, 4]]), ({"a": np.array([0.5])}, "x=y")])
    assert (args[2].dtype, args[3].shape, kwargs) == (np.int32, (), {"n": 16})


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_as_a_program_on_a_terminal(run):
    command = [sys.executable, "-m", "ast2grad"]
    env = {**os.environ, "PYTHONPATH": os.path.dirname(ag.__path__[0]), "TERM": "xterm", "NO_COLOR": ""}
    assert subprocess.check_output([*command, "--version"], env=env, text=True) == f"ast2grad {ag.__version__}\n"
    ours, theirs = os.openpty()
    subprocess.run([*command, "show", "cli_model.py:energy", "1.0", "1.0"], stdout=theirs, env=env, check=True)
    assert b"\x1b[35mimport" in os.read(ours, 100)
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize("command", ["export", "show", "ssa", "explain"])
@pytest.mark.parametrize("output", ["cli_model.py", "./cli_neighbour.py", "link.py", "x.npy"])
def test_the_output_never_replaces_an_input(run, tmp_path, command, output):
    np.save("x.npy", np.ones(3))
    os.symlink("cli_model.py", "link.py")
    before = (tmp_path / output).read_bytes()
    code, _, err = run(f"{command} cli_model.py:energy x=x.npy k=2.0 -o {output}")
    assert code == 2 and "would overwrite" in err
    assert (tmp_path / output).read_bytes() == before


def test_an_export_replaces_an_earlier_one_but_not_source(run):
    assert run("export cli_model.py:energy f64[3] 2.0 -o cli_exported.py")[0] == 0
    assert run("export cli_exported.py:missing")[0] == 2  # Now it is imported.
    assert run("export cli_model.py:energy f64[3] 2.0 -o cli_exported.py")[0] == 0
    with pytest.raises(ag.Ast2GradError, match="would overwrite source"):
        ag.export(ag.grad(sys.modules["cli_model"].energy), np.ones(3), 2.0, path="cli_model.py")


def test_file_names_that_look_like_something_else(run, tmp_path):
    np.save("lr=0.1.npy", np.ones(3))
    assert run("check cli_model.py:energy lr=0.1.npy 2.0")[0] == 0
    assert run("show cli_model.py:energy x=lr=0.1.npy k=2.0 -o -1.txt")[0] == 0
    assert (tmp_path / "-1.txt").is_file()
    np.save("0.1.npy", np.ones(3))
    assert "both exist" in run("check cli_model.py:energy lr=0.1.npy 2.0")[2]
