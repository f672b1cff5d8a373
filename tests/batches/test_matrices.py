"""Dense Jacobians and Hessians in vector mode, and `linearize`."""

import tracemalloc
import warnings

import numpy as np
import pytest

import ast2grad as ag
from ast2grad.runtime import jacobians
from tests.batches.comparing import assert_close, both_modes_agree, by_tape
from tests.harness import check, settings

X = np.linspace(0.2, 1.1, 5)


def stepped(x, steps):
    u, rows = x.copy(), []
    for _ in range(steps):
        u[1:-1] += 0.1 * np.tanh(u[2:] - u[:-2]) * u[0]
        rows.append(u[::2] * np.sum(u))
    return np.concatenate([x[:1], *rows, u])


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_both_modes_take_many_directions_at_once(backend):
    assert both_modes_agree(stepped, (X, 3), by_tape(stepped, (X, 3)), backend=backend) == (True, True)


@pytest.mark.parametrize("length", [17, 37, 48])
@pytest.mark.parametrize("function", [lambda x: stepped(x, 2), lambda x: stepped(x, 1)[::3]])
def test_chunks(function, length, monkeypatch):
    monkeypatch.setattr(jacobians, "_MOST_ELEMENTS", 1)
    x = np.cos(np.arange(length))
    assert_close(ag.jacobian(function)(x), by_tape(function, (x,)))


def test_chunks_bound_the_memory_of_a_large_temporary():
    def forces(x):
        return np.sum(np.sin(x[:, None] - x), axis=1)

    x, jacobian = np.arange(300.0), ag.jacobian(forces)
    tracemalloc.start()
    found = jacobian(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * 8 * 300**3  # A quarter of one temporary for all the directions.
    assert_close(found, np.diag(np.sum(np.cos(x[:, None] - x), axis=1)) - np.cos(x[:, None] - x))


def nested(p, weights):
    return {"all": p["a"] * p["b"] * weights[1], "count": 3, "name": "text", "first": (p["a"][0] * weights[0],)}


@pytest.mark.parametrize("transform", [ag.jacobian, ag.hessian])
def test_nests_mirror_the_tape(transform):
    args = {"a": X.astype(np.float32), "b": 2.0, "unused": X[:2], "n": 4}, [0.5, 1.5]
    with settings(compiling=False):
        want = transform(nested, (0, 1))(*args)
    with np.printoptions(precision=5):
        assert repr(transform(nested, (0, 1))(*args)) == repr(want)


def with_aux(x):
    return np.sin(x) * x[0], {"total": np.sum(x)}


@pytest.mark.parametrize("compiling", [True, False])
def test_aux_comes_last(compiling):
    def plain(x):
        return with_aux(x)[0]

    aux = {"total": np.sum(X)}
    with settings(compiling=compiling):
        for transform in ag.jacobian, ag.hessian:
            found, own = transform(with_aux, has_aux=True)(X)
            assert_close(found, transform(plain)(X))
            assert own == aux
        out, tangent, own = ag.jvp(with_aux, (X,), (X,), has_aux=True)
        assert_close([out, tangent], ag.jvp(plain, (X,), (X,)))
        assert own == aux
        with pytest.raises(ag.Ast2GradError, match="has_aux needs a pair"):
            ag.jacobian(plain, has_aux=True)(X)


def test_the_hessian_of_an_array():
    found = ag.hessian(lambda x: np.outer(x[:2], x) ** 2)(X)
    assert found.shape == (2, 5, 5, 5)
    assert_close(found[1, 3], ag.hessian(lambda x: (x[1] * x[3]) ** 2)(X))


@pytest.mark.parametrize("part", [slice(None), slice(2)])
def test_a_jacobian_compiles_inside_another_transform(part):
    def loss(x):
        return np.sum(ag.jacobian(lambda y: (np.cumsum(y) * np.sin(y))[part])(x) ** 2)

    assert "_backward(saved" in ag.source(ag.grad(loss), X).partition("import")[2]
    check(loss, X)


class Meter:
    calls = 0


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("length", [2, 40])
def test_effects_happen_once_without_a_tape(sparse, length, capsys, monkeypatch):
    def f(x, work, rng, meter):
        meter.calls += 1
        print("at", x[0])
        work[:] = x * rng.normal(size=len(x))
        x *= 2.0
        return np.sin(work + x)[:length]

    def outcome(function):
        x, work, rng, meter = np.linspace(0, 1, 40), np.zeros(40), np.random.default_rng(0), Meter()
        meter.calls = 0
        result = function(x, work, rng, meter)
        return result, (x.tolist(), work.tolist(), rng.random(), meter.calls, capsys.readouterr().out)

    with settings(compiling=False):
        want = outcome(ag.jacobian(f))[0]
    monkeypatch.delattr("ast2grad.transforms.taped.Recorded")
    found, effects = outcome(ag.jacobian(f, sparse=sparse))
    assert effects == outcome(f)[1]
    assert_close(found.toarray() if sparse else found, want)


def test_only_the_functions_own_warnings_are_given():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_close(ag.jacobian(lambda x: np.sqrt(x))(np.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])
    with pytest.warns(RuntimeWarning, match="divide by zero") as warned:
        ag.jacobian(lambda x: np.log(x))(np.array([0.0, 4.0]))
    assert len(warned) == 1
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        ag.jacobian(lambda x: np.log(x))(np.array([0.0, 4.0]))


def test_a_hook_runs_for_each_row(capsys):
    ag.jacobian(lambda x: ag.on_grad(x, lambda d: print("back")) * x)(X)
    assert capsys.readouterr().out == "back\n" * 5


@pytest.mark.parametrize("compiling", [True, False])
def test_an_operator_outlives_changes_to_the_arguments(compiling, capsys):
    def f(x):
        print("called")
        return stepped(x, 2)

    want, x = by_tape(stepped, (X, 2)), X.copy()
    with settings(compiling=compiling):
        out, operator = ag.linearize(f, x)
        assert_close(out, stepped(X, 2))
        x[:], out[:] = np.nan, np.nan
        assert_close(operator @ X, want @ X)
        assert_close(operator @ (1j * np.eye(5)), 1j * want)
        assert_close(operator.T @ np.eye(len(want)), want.T)
    assert capsys.readouterr().out == "called\n"


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_inner_gradient_keeps_its_guards_where_a_nan_would_not_show(backend):
    def slope(x):
        return ag.grad(lambda y: np.sum(np.where(y > 0, np.sqrt(np.abs(y)), 0.0)))(x)

    def branching(x):
        return (2.0 * x if slope(x)[0] == 0 else 3.0 * x), slope(x)

    x = np.array([0.0, 4.0])
    found, aux = ag.jacobian(branching, has_aux=True, backend=backend)(x)
    assert (found.tolist(), aux.tolist()) == ([[2, 0], [0, 2]], [0, 0.25])
    assert ag.vmap(lambda x: branching(x)[0], backend=backend)(x[None]).tolist() == [[0, 8]]
    assert ag.vmap(slope, backend=backend)(x[None]).tolist() == [[0, 0.25]]
