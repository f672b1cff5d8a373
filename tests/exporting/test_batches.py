"""Exported maps, Jacobians and Hessians give what the transformed functions give, and have the same effects."""

import collections
import copy
import functools
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import ast2grad as ag
from ast2grad.support import trees
from tests.exporting.test_export import exported

X, LONG = np.linspace(0.2, 1.4, 5), np.linspace(0.2, 1.4, 40)
XS = np.linspace(0.1, 2.0, 15).reshape(3, 5)
ORDER = np.array([3, 0, 4, 1, 2])
Pair = collections.namedtuple("Pair", "a b")


def chain(x, k=2.0):
    return k * np.sin(x[1:]) * x[:-1]


def total(x, k=2.0):
    return np.sum(chain(x, k) ** 2)


def moments(x, k):
    return np.array([np.sum(x * x), k * np.sum(x**3)])


def with_aux(x, k):
    return chain(x, k), {"sum": x.sum()}


def parts(x, k):
    return {"pair": Pair(x * k, None), "rest": [x.sum() * k, 3, x[0] > 0]}


def root(a):
    x = a
    while abs(x * x - a) > 1e-12:
        x = 0.5 * (x + a / x)
    return x


def stepping(u, work, rng, steps):
    print("steps", steps)
    for _ in range(steps):
        work[:] = np.sin(u) + 0.5 * work
        u[1:] += rng.normal() * work[:-1]
    return u * work


def stepping_briefly(u, work, rng, steps):
    return stepping(u, work, rng, steps)[:2] * u.sum()


def arrow(x):
    y = x * x * x[0]
    y[0] = np.sum(np.sin(x))
    return y


def stepping_arrow(u, work, rng, steps):
    return arrow(stepping(u, work, rng, steps))


def power(x, n):
    return x if n == 1 else np.sin(x) * power(x, n - 1)


def masked(x):
    return np.where(x > 0.5, np.sqrt(np.abs(x - 0.2)), 0.0)


def gathered(x, order, steps):
    for _ in range(steps):
        x = x[order] * x
    return x


def written():
    return LONG, np.ones(40), np.random.default_rng(0), 2


CASES = {
    "map": (ag.vmap(chain), XS),
    "map_axes": (ag.vmap(with_aux, (1, None), (1, 0)), XS, 2.0),
    "map_of_map": (ag.vmap(ag.vmap(lambda a: a * np.sin(a))), XS),
    "map_looped": (ag.vmap(root), X),
    "map_native": (ag.vmap(total, backend="native"), XS),
    "map_of_grad": (ag.vmap(ag.grad(total)), XS),
    "map_of_jacobian": (ag.vmap(ag.jacobian(chain)), XS),
    "map_of_hessian": (ag.vmap(ag.hessian(total)), XS),
    "grad_of_map": (ag.grad(lambda xs, k: ag.vmap(total, (0, None))(xs, k).sum(), (0, 1)), XS, 2.0),
    "jacobian_of_map": (ag.jacobian(ag.vmap(chain)), XS),
    "forward": (ag.jacobian(chain, (1, 0)), X, 2.0),
    "reverse": (ag.jacobian(moments, (1, 0)), LONG, 2.0),
    "stack_forward": (ag.jacobian(chain, (1, 0), stack=True), X, 2.0),
    "stack_reverse": (ag.jacobian(moments, (1, 0), stack=True), LONG, 2),
    "scalar": (ag.jacobian(total, "all"), X, 2.0),
    "numbers": (ag.jacobian(lambda a, b, c: a * b * c, "all"), 2, np.float32(3), np.array(4.0)),
    "single": (ag.jacobian(chain), X.astype("f4")),
    "aux": (ag.jacobian(with_aux, has_aux=True), X, 2.0),
    "aux_reverse": (ag.jacobian(with_aux, has_aux=True), LONG, 2.0),
    "nests": (ag.jacobian(parts, (0, 1)), X, 2.0),
    "effects": (ag.jacobian(stepping), *written()),
    "effects_reverse": (ag.jacobian(stepping_briefly, checkpoint=True), *written()),
    "recursive": (ag.jacobian(power), X, 3),
    "recursive_reverse": (ag.jacobian(lambda x, n: power(x, n)[:3]), LONG, 3),
    "discarded": (ag.jacobian(masked), X),
    "hessian": (ag.hessian(total, (0, 1)), X, 2.0),
    "hessian_of_array": (ag.hessian(with_aux, has_aux=True), X, 2.0),
    "sparse": (ag.jacobian(chain, sparse=True), LONG),
    "sparse_both": (ag.jacobian(arrow, sparse=True), LONG),
    "sparse_rows": (ag.jacobian(moments, sparse=True), LONG, 2.0),
    "sparse_blocks": (ag.jacobian(with_aux, (1, 0), sparse=True, has_aux=True), LONG, 2.0),
    "sparse_effects": (ag.jacobian(stepping_arrow, sparse=True), *written()),
    "sparse_empty": (ag.jacobian(lambda x: np.ones(3), sparse=True), X),
    "sparse_indexed": (ag.jacobian(gathered, sparse=True), X, ORDER, 2),
    "sparse_given": (ag.jacobian(lambda x: x * np.sort(x), sparse=np.ones((5, 5))), X),
    "sparse_hessian": (ag.hessian(total, sparse=True), LONG),
    "sparse_hessian_blocks": (ag.hessian(total, (0, 1), sparse=True), LONG, 2.0),
}


def assert_same(got, want):
    split = lambda x: None if sparse.issparse(x) or isinstance(x, np.random.Generator) else trees.children(x)
    for (path, x), (its_path, y) in zip(trees.walk(got, split=split), trees.walk(want, split=split), strict=True):
        assert (path, type(x), getattr(x, "dtype", None)) == (its_path, type(y), getattr(y, "dtype", None))
        if sparse.issparse(y):
            assert (x.indices.tolist(), x.indptr.tolist()) == (y.indices.tolist(), y.indptr.tolist())
            x, y = x.toarray(), y.toarray()
        if isinstance(y, np.random.Generator):
            assert x.random() == y.random()
        elif y is not None:
            np.testing.assert_allclose(x, y, rtol=1e-6, atol=1e-12, strict=True)


@pytest.mark.parametrize("case", CASES)
def test_gives_what_the_transform_gives(case, capsys):
    df, *args = CASES[case]
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    twin = exported(df, *ours)
    assert not capsys.readouterr().out
    got, printed = twin(*ours), capsys.readouterr().out
    assert_same((got, ours), (df(*theirs), theirs))
    assert printed == capsys.readouterr().out


def test_stands_alone_and_passes_ruff(tmp_path):
    for case, (df, *args) in CASES.items():
        ag.export(df, *args, path=tmp_path / f"of_{case}.py")
    script = f"""import sys, numpy as np
sys.modules["ast2grad"] = None
import {", ".join(f"of_{case}" for case in CASES)}
print(of_sparse.chain_jacobian(np.ones(40)).nnz)"""
    done = subprocess.run([sys.executable, "-Werror", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "78\n", done.stderr
    done = subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", tmp_path], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize(
    ("case", "modes", "is_wide"),
    [
        ("forward", ["push"], True),
        ("reverse", ["pull"], True),
        ("sparse_both", ["push", "pull"], True),
        ("recursive", ["push"], False),
        ("recursive_reverse", ["pull"], False),
    ],
)
def test_goes_the_way_of_the_example(case, modes, is_wide):
    text = ag.export(*CASES[case])
    assert [mode for mode in ("push", "pull") if f"    {mode} = " in text] == modes
    assert f"is_wide={is_wide})" in text


def test_a_map_runs_on_whole_arrays_of_any_length():
    df = ag.vmap(moments)
    assert " in range(" not in ag.export(df, XS, X[:3])
    assert_same(exported(df, XS, X[:3])(XS.T, X), df(XS.T, X))
    for args in [(XS, X), (XS[:0], X[:0])]:
        with pytest.raises(TypeError, match="exported for"):
            exported(df, XS, X[:3])(*args)


@pytest.mark.parametrize("example", [X, LONG])
@pytest.mark.parametrize("length", [0, 1, 1100])
def test_a_dense_matrix_serves_other_lengths(example, length):
    df, x = ag.jacobian(lambda x: np.sin(x[1:])), np.linspace(0, 1, length)
    assert_same(exported(df, example)(x), np.eye(length)[1:] * np.cos(x))


def test_chunks_bound_memory():
    df, x = ag.jacobian(lambda x: np.tanh(x[:, None] - x).sum(1)), np.linspace(0, 1, 256)
    twin = exported(df, X)
    tracemalloc.start()
    got, peak = twin(x), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size**3 * 8 / 3
    assert_same(got, df(x))


def test_many_colours_come_in_chunks():
    df, x = ag.jacobian(lambda x: np.cumsum(np.sin(x * np.ones((1000, 1))).mean(0)), sparse=True), np.arange(99.0)
    assert_same(exported(df, x)(x), df(x))


def test_a_call_that_cannot_be_rehearsed_goes_by_rows():
    df = ag.jacobian(lambda x: x * x * (time.time() > 0))
    assert_same(exported(df, X)(X), np.diag(2 * X))


def test_a_sparse_matrix_checks_what_its_pattern_depends_on():
    df = ag.jacobian(gathered, sparse=True)
    twin = exported(df, X, ORDER, 2)
    twin(X, ORDER, 2).indices[:] = 0
    assert_same(twin(2 * X, ORDER.copy(), 2), df(2 * X, ORDER, 2))
    for args, message in [((X, ORDER[::-1], 2), "depends on order"), ((X, ORDER, 3), "depends on steps")]:
        with pytest.raises(TypeError, match=message):
            twin(*args)
    with pytest.raises(TypeError, match=r"x of shape \(5,\), not \(4,\)"):
        twin(X[:4], np.arange(4), 2)
    with pytest.raises(TypeError, match="depends on order"):
        exported(ag.hessian(lambda x, order: x[order] @ x, sparse=True), X, ORDER)(X, ORDER[::-1])


def test_a_pattern_may_depend_only_on_floats_that_are_constants():
    def ranked(x, keys):
        return x[np.argsort(keys)] ** 2

    with pytest.raises(ag.UnsupportedError, match="depends on the values of keys"):
        ag.export(ag.jacobian(ranked, sparse=True), X, -X)
    df = ag.jacobian(functools.partial(ranked, keys=-X), sparse=True)
    assert_same(exported(df, X)(X), df(X))


def test_a_given_pattern_is_checked():
    with pytest.raises(ag.Ast2GradError, match="misses entries"):
        ag.export(ag.jacobian(chain, sparse=np.eye(4, 5)), X)
    with pytest.raises(TypeError, match="the matrix has the shape"):
        exported(ag.jacobian(lambda x, n: x[:n] ** 2, sparse=np.eye(3, 5)), X, 3)(X, 4)


@pytest.mark.parametrize(("function", "x"), [(lambda p: p["x"] ** 2, {"x": X}), (lambda x: x * 1j, X)])
def test_refuses_containers_and_complex_numbers(function, x):
    with pytest.raises(ag.UnsupportedError, match="real numbers and arrays"):
        ag.export(ag.jacobian(function), x)
