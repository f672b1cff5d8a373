"""`source`, `ssa` and `explain` show the code that Jacobians and maps run."""

import numpy as np
import pytest

import ast2grad as ag
from tests.batches.comparing import linearised

X, LONG = np.linspace(0.2, 1.4, 5), np.linspace(0.2, 1.4, 40)
XS = np.linspace(0.1, 2.0, 15).reshape(3, 5)


def chain(x):
    scale = np.sqrt(len(x))
    return scale * np.sin(x[1:]) * x[:-1]


def total(x):
    return np.sum(np.sin(x[1:]) * x[:-1])


def arrow(x):
    y = x * x * x[0]
    y[0] = np.sum(np.sin(x))
    return y


def power(x, n):
    return x if n == 1 else np.sin(x) * power(x, n - 1)


def noisy(x, rng):
    print("called")
    x *= rng.normal()
    return x[x != 0.0] ** 2


def opaque(x):
    return [np.sin, np.cos, chain][int(x[0])](eval("x"))


def notes(text):
    return [line[2:] for line in text.splitlines() if line.startswith("# ")]


@pytest.mark.parametrize(
    ("df", "args", "expected"),
    [
        (ag.jacobian(chain), [X], ["Forward mode, 5 directions at once."]),
        (ag.jacobian(chain), [LONG], ["Reverse mode, 39 directions at once."]),
        (ag.jacobian(total), [X], ["Reverse mode, 1 direction."]),
        (ag.jacobian(arrow), [np.ones(2048)], ["Forward mode, 2048 directions in chunks of 512."]),
        (ag.hessian(total), [X], ["Forward mode, 5 directions at once."]),
        (ag.jacobian(chain, sparse=True), [LONG], ["Forward mode, 2 colours at once."]),
        (ag.jacobian(chain, sparse=np.ones((4, 5))), [X], ["Forward mode, 5 colours at once."]),
        (ag.jacobian(arrow, sparse=True), [LONG], ["Forward mode, 2 colours at once.", "Reverse mode, 1 colour."]),
        (ag.hessian(total, sparse=True), [LONG], ["Forward mode, 3 colours at once."]),
        (ag.vmap(chain), [XS], ["vmap runs on whole arrays."]),
        (ag.vmap(ag.jacobian(chain)), [XS], ["vmap runs on whole arrays."]),
        (ag.grad(ag.vmap(total), sum_outputs=True), [XS], ["vmap runs on whole arrays."]),
    ],
)
def test_notes_say_how_it_runs(df, args, expected):
    for show in (ag.source, ag.ssa, ag.explain):
        assert notes(show(df, *args)) == expected
    compile(ag.source(df, *args), "shown", "exec")
    assert ag.ssa(df, *args).graph().startswith("<svg")


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_the_text_is_that_of_the_sweep(backend):
    def functions(text):
        return text[text.index("def ") :]

    df = ag.jacobian(chain, backend=backend)
    assert ag.source(df, X).endswith(linearised(chain, (X,), backend=backend).setup.forward.module.shown)
    text, backward = ag.source(df, LONG), linearised(chain, (LONG,), backend=backend).setup.backward(True)
    assert "def chain_forward(" in text and functions(backward.module.shown) in text
    assert text.count("import numpy as np") == 1


def test_says_why_it_takes_one_direction_at_a_time():
    (note,) = notes(ag.source(ag.jacobian(power), X, 3))
    assert note.startswith("Forward mode, 5 directions, one direction at a time because ")
    assert notes(ag.source(ag.jacobian(lambda x: x * 1j), X))[0].startswith("From a tape, one direction at a time")


def test_explains_each_line_in_both_modes():
    for x in (X, LONG):
        lines = ag.explain(ag.jacobian(chain), x).splitlines()
        assert lines[3].strip().startswith("constant") and lines[5].strip().startswith("differentiated")
        assert ("saves" in lines[5]) == (x is LONG)


def test_says_which_maps_stay_loops():
    def outer(xs):
        print(xs)
        return ag.vmap(lambda a: a * a)(xs)

    first, second = notes(ag.source(ag.vmap(outer), XS))
    assert first.startswith("vmap stays a loop, because ") and second.endswith("in outer) runs on whole arrays.")
    assert notes(ag.explain(ag.vmap(total, backend="native"), XS))[0].startswith("vmap stays a loop")
    assert "_backward" not in ag.source(ag.vmap(total), XS) and " in range(" not in ag.source(ag.vmap(total), XS)
    for show in (ag.source, ag.explain):
        assert "in a loop in Python" in show(ag.vmap(opaque), XS)


@pytest.mark.parametrize("df", [ag.jacobian(noisy), ag.jacobian(noisy, sparse=True), ag.vmap(noisy, (0, None))])
def test_has_no_effects(df, capsys):
    x, rng = np.ones((8, 5)), np.random.default_rng(0)
    for show in (ag.source, ag.ssa, ag.explain):
        show(df, x, rng)
    assert (x == 1).all() and rng.random() == np.random.default_rng(0).random() and not capsys.readouterr().out


def test_needs_no_arguments():
    assert notes(ag.source(ag.hessian(total, sparse=True)))[1] == "Forward mode."
    assert notes(ag.source(ag.vmap(total)))[1] == "vmap runs on whole arrays."
    assert notes(ag.source(ag.vmap(lambda x, k=2.0: k * x, (0, None))))[1] == "vmap runs on whole arrays."


def test_values_that_raise_still_have_a_text():
    df = ag.jacobian(lambda x: x[: int(x[99])])
    assert notes(ag.source(df, LONG)) == ["Forward mode."]
    assert "_backward(" in ag.export(df, LONG)


def test_products_show_forward_mode():
    assert "def total_grad_jvp(" in ag.source(ag.hvp(total), X, X)
    assert "_jvp(" in ag.source(ag.jvp, lambda x: (total(x), x[0]), (X,), (X,), has_aux=True)
