"""Plans, which need no MPI."""

import subprocess
import sys

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn
from ast2grad.parallel import LayoutError, Spec, draws, partition, plan, shard
from ast2grad.parallel.layouts import Cut, Way, whole
from ast2grad.parallel.routes import Place, Route
from tests.harness import check, define
from tests.parallel.ranks import ROOT, kinds
from tests.parallel.test_eight_ranks import reshaped_product


@pytest.mark.parametrize("pieces, local", [((8, 1, 1), "(1250, 36, 1)"), ((4, 2, 1), "(2500, 18, 1)")])
def test_a_strategy_reaches_back_through_a_reshape(pieces, local):
    step = ag.value_and_grad(reshaped_product(pieces), "all")
    found = plan(step, np.ones((10000, 36)), np.ones((10000, 36, 1)), devices=8, rank=0)
    assert (found.layouts["x"], found.layouts["y"]) == (pieces[:2], pieces)
    assert [(each.kind, each.bytes) for each in found.collectives] == [("all-reduce", 8)] + [("all-gather", 360000)] * 2
    assert f"np.reshape(x, {local})" in found.source and "def loss_backward" in found.source
    assert "This rank sends 720,008 bytes a call." in str(found)
    found = plan(step, Spec((10000, 36), pieces[:2]), Spec((10000, 36, 1), pieces))
    assert [(each.kind, each.bytes, each.ranks) for each in found.collectives] == [("all-reduce", 8, 8)]


def test_arrays_that_no_machine_could_hold():
    def loss(w, x):
        return np.mean(np.tanh(x @ w.T) ** 2)

    found = plan(ag.grad(loss), Spec((4096, 4096)), Spec((10**9 + 7, 4096), (1024, 1)), devices=1024, rank=1023)
    assert [(each.kind, each.bytes) for each in found.collectives] == [("all-reduce", 8), ("all-reduce", 8 * 4096**2)]
    assert "over_1024_ranks" in found.source and found.layouts["x"] == (1024, 1)


def test_spare_ranks_hold_copies():
    (total,) = plan(ag.grad(lambda x: np.sum(x * x)), Spec((9, 4), (2, 1)), devices=8, rank=5).collectives
    assert total.ranks == 2
    finer, coarser = shard(np.sin, ((4,),)), shard(np.cos, ((2,),))
    found = plan(ag.grad(lambda x: np.sum(coarser(finer(x)))), Spec((8,), (2,)))
    assert [(each.kind, each.ranks) for each in found.collectives] == [
        ("all-gather", 2),
        ("all-reduce", 2),
        ("all-gather", 2),
    ]


def test_gradients_go_in_a_few_large_messages(monkeypatch):
    def loss(net, x):
        return np.mean(net(x))

    net = nn.Sequential(*[nn.Linear(16, 16) for _ in range(6)])
    x, size = Spec((64, 16), (8, 1), np.float32), 4 * 17 * 16
    assert [each.bytes for each in plan(ag.grad(loss), net, x).collectives] == [4, 6 * size]
    monkeypatch.setattr(partition, "BUCKET_BYTES", 3 * size)
    assert [each.bytes for each in plan(ag.grad(loss), net, x, rank=1).collectives] == [4, 3 * size, 3 * size]


def test_a_loop_counts_its_passes_and_sums_gradients_once():
    def loss(w, x, steps):
        for _ in range(steps):
            x = np.tanh(x @ w) - np.mean(x)
        return np.sum(x)

    for steps in (5, 7):
        found = plan(ag.grad(loss, (0, 1)), np.ones((3, 3)), Spec((16, 3), (8, 1)), steps)
        expected = [(steps, 8 * steps), (1, 8), (steps, 8 * steps), (1, 72)]
        assert [(each.times, each.bytes) for each in found.collectives] == expected


def test_the_plan_says_what_gathers_first():
    def loss(x):
        return np.sum(np.linalg.inv(x)) + np.sum(np.cumsum(2 * x, 0)) + np.sum(np.cumsum(x, 1))

    found = plan(loss, Spec((16, 16), (8, 1)))
    assert [each.reason for each in found.collectives] == [
        "inv is not split, so it gathers first",
        "cumsum needs a whole axis, so it gathers first",
        "sum over a split axis",
    ]
    assert {each.position.line for each in found.collectives} == {loss.__code__.co_firstlineno + 1}


def test_a_strategy_for_a_function_or_a_layer():
    layer = shard(nn.Linear(4, 2, dtype=float), ((8, 1),))
    scaled = shard(lambda k, x, y: np.sin(k * x) + y, ((), (8, 1), None))
    found = plan(ag.grad(lambda k, x: np.sum(layer(x)) + np.sum(scaled(k, x, x))), 1.0, np.ones((16, 4)))
    assert kinds(found) == ["all-reduce"] * 3 and found.layouts["x"] == (8, 1)


@pytest.mark.parametrize(
    "strategy, message",
    [
        (((8,), (8, 1)), "entry 0 of the strategy .* is for an array of 1 axes, but the array has 2"),
        (((8, 1), (1, 3)), "entry 1 of the strategy .* needs 3 pieces, which does not fit 8 devices"),
        (((4, 4), (4, 1)), "needs 16 pieces, which does not fit 8 devices"),
        (((4, 1), (1, 4)), "splits the work in 16 pieces, which does not fit 8 devices"),
        (((8, 1),), "is for 1 inputs, but the call has 2 arrays"),
    ],
)
def test_a_strategy_that_does_not_fit_names_the_line(strategy, message):
    loss = define("def loss(x):\n    y = product(x, x)\n    return np.sum(y)\n", product=shard(np.matmul, strategy))
    with pytest.raises(LayoutError, match=message) as raised:
        plan(ag.grad(loss), np.ones((8, 8)))
    assert "line 2, in loss\n    y = product(x, x)\n        ^^^^^^^^^^^^^" in str(raised.value)
    assert f'The strategy was given in "{__file__}"' in str(raised.value)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: shard(np.sin, (4, 2)), "one tuple for each input"),
        (lambda: shard(np.sin, ((4, 0),)), "positive number of pieces"),
        (lambda: shard(np.sin, ((2.0,),)), "positive number of pieces"),
        (lambda: shard(((2,),), np.sin), "needs a callable"),
        (lambda: plan(np.sum, np.ones(2), devices=4, rank=4), "a rank below it"),
        (lambda: plan(lambda x: np.sum(x), Spec((6,), (3,))), "does not fit 8 devices"),
        (lambda: plan(ag.hessian(np.sum), np.ones(2)), "a result of grad or value_and_grad"),
        (lambda: ag.grad(np.sum, mesh=8), "mesh must be an ast2grad.parallel.Mesh"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ag.Ast2GradError, match=message):
        call()


def test_with_no_mesh_a_strategy_does_nothing():
    mul = shard(np.multiply, ((4, 2), (4, 2)))

    def loss(x):
        return np.sum(shard(np.sin, ((8, 1),))(mul(x, x)))

    x = np.arange(6.0).reshape(2, 3) / 6
    assert "all_reduce" in plan(loss, x).source
    assert ag.source(ag.grad(loss), x).count("mark") == 0
    np.testing.assert_array_equal(mul(x, 2), 2 * x)
    check(loss, x)
    np.testing.assert_allclose(ag.grad(loss, mode="eager")(x), ag.grad(loss)(x))


@pytest.mark.parametrize(
    "shape, axis, repeats", [((7, 3), 0, 1), ((3, 7, 100), 1, 1), ((2, 1400), 1, 2), ((3, 7), 1, 1)]
)
def test_a_piece_of_a_draw(shape, axis, repeats):
    cut = Cut.evenly(Way(1, 3), shape[axis] // repeats)._replace(repeats=repeats)
    layout = tuple(cut if k == axis else None for k in range(len(shape)))
    for rank in range(3):
        own, other = np.random.default_rng(0), np.random.default_rng(0)
        route = Route(Place(3, rank), shape, whole(len(shape)), layout)
        np.testing.assert_array_equal(draws.random_piece(own, route), draws.split(other.random(shape), route))
        assert own.bit_generator.state == other.bit_generator.state


WITHOUT_MPI = """
import sys
sys.modules["mpi4py"] = None
import numpy as np
import ast2grad as ag

def loss(x):
    return np.sum(x * x)

print(ag.parallel.plan(ag.grad(loss), ag.parallel.Spec((64,), (64,)), devices=64, rank=3))
ag.parallel.Mesh()
"""


def test_without_mpi(tmp_path):
    (script := tmp_path / "script.py").write_text(WITHOUT_MPI)
    code = f"import runpy; runpy.run_path({str(script)!r})"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "Plan for loss_grad on rank 3 of 64" in done.stdout and "all-reduce" in done.stdout
    assert "pip install mpi4py" in done.stderr


def test_a_map_is_planned_as_it_will_run():
    step = ag.grad(lambda x: np.sum(ag.vmap(np.sin)(x)))
    step(np.ones(4))
    assert "whose items are spread over the ranks" in str(plan(step, np.ones(4), devices=2))
