"""`vmap` means the loop, in whichever form it runs."""

import dataclasses
import math
import pickle

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn
from tests.batches.comparing import assert_close, looped, maps_as_the_loop
from tests.harness import check, settings

RNG = np.random.default_rng(0)
POINTS, FRAMES = RNG.normal(size=(5, 3)), RNG.normal(size=(5, 4, 3))


@pytest.fixture(params=["numpy", "native", "interpreted"])
def options(request):
    with settings(compiling=request.param != "interpreted"):
        yield {"backend": "native"} if request.param == "native" else {}


def spherical(p):
    r = np.sqrt(p @ p)
    return np.array([r, np.arctan2(p[1], p[0]), np.arccos(p[2] / r)])


def torsion(q):
    a, b = np.cross(q[1] - q[0], q[2] - q[1]), np.cross(q[2] - q[1], q[3] - q[2])
    return np.array([a @ b, a @ a])


def wandering(x):
    total = 0.0
    while total < 3:
        total += abs(x[0]) + 0.5
    return total * x if x[1] > 0 else -x


def swept(x):
    y = x.copy()
    for i in range(1, len(y)):
        before = y[i]
        y[i] = 0.5 * y[i - 1]
        y[i - 1] += before
    return {"y": y, "parts": (math.hypot(y[0], 2.0), y[y > 0].sum(), y[0] > 0)}


def written(x):
    x[0] = x[1] * x[2]
    return x


CASES = {
    "plain": (spherical, POINTS),
    "paths": (wandering, POINTS),
    "nest": (swept, POINTS),
    "writes": (written, POINTS),
    "columns": (ag.jacobian(spherical), POINTS),
    "rows": (ag.jacobian(torsion), FRAMES),
    "hessians": (ag.hessian(spherical), POINTS),
    "nested": (ag.vmap(ag.jacobian(spherical)), FRAMES),
    "single": (spherical, POINTS.astype(np.float32)),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_loop(name, options):
    maps_as_the_loop(*CASES[name], **options)


@pytest.mark.parametrize("name", ["plain", "columns", "rows", "nested"])
def test_straight_code_runs_on_whole_arrays(name):
    function, batch = CASES[name]
    assert "for " not in ag.source(ag.vmap(function), batch)


def test_threads_share_the_items(monkeypatch, compiled):
    points = RNG.normal(size=(40_000, 3))
    monkeypatch.setenv("AST2GRAD_NUM_THREADS", "2")
    mapped = ag.vmap(ag.jacobian(spherical), backend="native")
    assert_close(mapped(points), ag.vmap(ag.jacobian(spherical))(points))
    assert "_share_" in compiled[-1][0]


def test_axes_follow_nests_and_keywords(options):
    def f(pair, shared, *, scale):
        return pair["a"] * pair["b"] * scale + shared, None, shared

    a, b = POINTS, POINTS.T[:, ::-1]
    mapped = ag.vmap(f, ({"a": 0, "b": -1}, None), (1, None, None), **options)
    product, nothing, shared = mapped({"a": a, "b": b}, 2.0, scale=np.arange(5.0))
    assert_close(product, a.T * b * np.arange(5.0) + 2.0)
    assert (nothing, shared) == (None, 2.0)


def test_a_dataclass_is_a_nest():
    @dataclasses.dataclass
    class Body:
        mass: object
        place: object

    found = ag.vmap(lambda body: Body(2 * body.mass, body.place @ body.place))(Body(POINTS[:, 0], POINTS))
    assert_close(found.mass, 2 * POINTS[:, 0])
    assert_close(found.place, np.sum(POINTS**2, axis=1))


def test_effects_come_in_order(options, capsys):
    def f(x, rng, total):
        print("item", x[0])
        total += x
        return total + rng.normal()

    def outcome(run):
        rng, total = np.random.default_rng(3), np.zeros(3)
        return run(POINTS, rng, total).tolist(), total.tolist(), rng.random(), capsys.readouterr().out

    axes = 0, None, None
    assert outcome(ag.vmap(f, axes, **options)) == outcome(lambda *args: looped(f, *args, in_axes=axes))


def test_outside_state_sees_each_item(options):
    class Counter:
        calls = 0

    counter, seen = Counter(), []

    def f(x):
        counter.calls += 1
        seen.append(x[0])
        return x * counter.calls

    assert_close(ag.vmap(f, **options)(POINTS), POINTS * np.arange(1, 6)[:, None])
    assert (counter.calls, seen) == (5, POINTS[:, 0].tolist())


def test_pythons_errors_stay(options):
    with pytest.raises(ValueError, match=r"math domain error|expected a nonnegative"):
        ag.vmap(lambda x: math.sqrt(x[0]), **options)(POINTS)
    with pytest.raises(ZeroDivisionError):
        ag.vmap(lambda x: 1.0 / float(x), **options)(np.arange(3.0))


@pytest.mark.parametrize("function", [spherical, wandering, ag.jacobian(spherical), ag.grad(lambda p: wandering(p)[0])])
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_it_can_be_differentiated(function, backend):
    def loss(points, weight):
        return np.sum(np.sin(ag.vmap(lambda p: weight * function(p))(points)))

    check(loss, POINTS, 0.3, backend=backend, order=1, strict=True)
    assert_close(ag.grad(loss, mode="eager")(POINTS, 0.3), ag.grad(loss)(POINTS, 0.3))


@pytest.mark.filterwarnings("ignore:(invalid value|divide by zero):RuntimeWarning")
def test_second_derivatives_keep_the_curvature_of_a_norm():
    def loss(points):
        return np.sum(ag.vmap(ag.grad(lambda p: np.linalg.norm(p) ** 2))(points))

    assert_close(ag.grad(loss)(np.zeros((2, 3))), np.full((2, 3), 2.0))


def network():
    first, unused = nn.Linear(3, 3, dtype=np.float64, rng=RNG), nn.Linear(1, 1, dtype=np.float64, rng=RNG)
    model = nn.Sequential(first, nn.Tanh(), first, nn.Linear(3, 2, dtype=np.float64, rng=RNG))
    model[1].spare = unused
    return model


def test_gradients_of_a_module_for_each_sample(options):
    def loss(model, x, y):
        return np.sum((model(x) - y) ** 2)

    model = network()
    found = maps_as_the_loop(ag.grad(loss), model, POINTS, POINTS[:, :2], in_axes=(None, 0, 0), **options)
    assert list(found) == list(model.parameters())
    model[0].bias[:] = 0.5
    model[3].weight = model[3].weight * 2.0
    maps_as_the_loop(ag.grad(loss), model, POINTS, POINTS[:, :2], in_axes=(None, 0, 0), **options)


def test_a_module_is_a_constant_where_it_is_reached_another_way():
    def outer(model, x):
        return ag.grad(lambda own: np.sum(own(x) * model(x)))(model)

    model = network()
    assert "def " in ag.source(ag.vmap(outer, (None, 0)), model, POINTS).partition("import")[2]
    maps_as_the_loop(outer, model, POINTS, in_axes=(None, 0))


@pytest.mark.parametrize(
    ("function", "axes", "args", "message"),
    [
        (np.add, (0, 0), (POINTS, POINTS[:4]), r"argument 0 has the shape \(5, 3\).*argument 1 has the shape \(4, 3\)"),
        (np.sin, (2, 0), (POINTS,), r"axis 2 of argument 0, which has the shape \(5, 3\)"),
        (np.add, (0, 0), (POINTS, 1.0), r"axis 0 of argument 1, which has the shape \(\)"),
        (np.sin, (0, 2), (POINTS,), r"the result, whose shape is \(3,\), along axis 2"),
        (np.sin, (0, None), (POINTS,), "the result has no axis in out_axes, but differs"),
        (np.sin, (None, 0), (POINTS,), "no argument to map"),
        (np.sin, ((0, 0), 0), (POINTS,), "for the positional arguments"),
        (np.sin, ("rows", 0), (POINTS,), "must be an int or None"),
        (np.sin, (0, 0), (POINTS[:0],), r"no items: argument 0 has the shape \(0, 3\)"),
        (lambda x: (x[0], x[x > 0]), (0, 0), (np.eye(2) - [0, -1],), r"result\[1\].*\(2,\) for item 0, but \(1,\) for"),
    ],
)
def test_bad_input(function, axes, args, message, options):
    with pytest.raises(ag.Ast2GradError, match=message):
        ag.vmap(lambda *items: function(*items), *axes, **options)(*args)


def test_sizes_that_differ_only_at_run_time(options):
    def loss(x):
        return np.sum(ag.vmap(lambda a, b: a * b)(x, x[x > 0]))

    assert_close(ag.grad(loss, **options)(np.ones(3)), np.full(3, 2.0))
    with pytest.raises(ag.Ast2GradError, match=r"argument 0 has the shape \(3,\).*argument 1 has the shape \(2,\)"):
        ag.grad(loss, **options)(np.array([1.0, -1.0, 1.0]))


def test_it_pickles():
    mapped = pickle.loads(pickle.dumps(ag.vmap(ag.jacobian(spherical), out_axes=-1)))
    assert repr(mapped) == "<ast2grad.vmap(jacobian(spherical), out_axes=-1)>"
    assert mapped(POINTS).shape == (3, 3, 5)


@pytest.mark.parametrize("compiling", [True, False])
def test_second_derivatives_pass_through_the_stack(compiling):
    with settings(compiling=compiling):
        check(lambda points: np.sum(np.sin(ag.vmap(lambda p: p[p < 9] * p[0])(points))), POINTS)
