"""Each transform on a mesh of three ranks, with each kind of argument."""

import contextlib
import copy
import dataclasses
import io
import pickle
import random
import re
import warnings
from functools import partial

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn, parallel
from ast2grad.parallel import Sharded, distribute, shard
from tests.harness import define
from tests.parallel import ranks
from tests.parallel.ranks import agrees, assert_close, gathered, kinds, normal, on_one_rank, only_sums, rows


@dataclasses.dataclass
class State:
    field: object
    scale: float
    unused: object


def check_containers_closures_and_params(mesh):
    state = {"state": State(rows(normal(4, 2), mesh), 2.0, rows(normal(5), mesh)), "labels": rows(np.arange(4), mesh)}
    agrees(mesh, lambda tree: np.sum(tree["state"].field.T ** 2 * tree["labels"]) * tree["state"].scale, state)

    def gradient(x, w, **options):
        layer = nn.Linear(2, 3, dtype=float, rng=0)
        params = {**layer.parameters(), "w": w}
        return ag.grad(lambda: np.sum(np.sin(layer(x)) * w), None, params=params, **options)()

    found = gradient(rows(normal(4, 2), mesh), rows(normal(4, 1), mesh), mesh=mesh)
    assert isinstance(found["w"], Sharded)
    assert_close(gathered(found), gradient(normal(4, 2), normal(4, 1)))


def check_pieces_of_any_length(mesh):
    x = Sharded(normal(9, 2)[[slice(0, 7), slice(7, 7), slice(7, 9)][mesh.rank]], (3, 1), mesh)
    assert (x.shape, x.layout, x.dtype) == ((9, 2), (3, 1), float)
    assert_close(x.gather(), normal(9, 2))
    agrees(mesh, lambda x, y: (np.sin(x * y), x), x, rows(normal(9, 1), mesh), sum_outputs=True)
    assert_close(ag.grad(np.sin, mesh=mesh, sum_outputs=True)(x).local, np.cos(x.local))
    assert kinds(parallel.plan(ag.grad(lambda x: x * x, sum_outputs=True), x, devices=3)) == []


def check_vjp(mesh):
    def function(x, w):
        return {"y": np.exp(x @ w), "total": np.sum(x)}, x.max()

    x, w, d_out = rows(normal(4, 2), mesh), normal(2, 3), {"y": normal(4, 3), "total": 2}
    out, pullback, aux = ag.vjp(function, x, w, has_aux=True, mesh=mesh)
    expected = ag.vjp(function, normal(4, 2), w, has_aux=True)
    assert_close((out, aux), expected[::2])
    x.local[...] = w[...] = out["y"][...] = 0
    assert_close(gathered(pullback(d_out)), expected[1](d_out))
    assert_close(
        gathered(pullback({"y": rows(d_out["y"], mesh), "total": None})), expected[1]({**d_out, "total": None})
    )


def check_second_order(mesh):
    product = shard(np.matmul, ((3, 1), (1, 1)))

    def inner(w, x):
        return np.mean(np.tanh(product(x, w) + w[0]) ** 2)

    def penalty(w, x):
        d_w, d_x = ag.grad(inner, (0, 1))(w, x)
        return np.sum(d_w**2) + np.sum(np.sin(d_x))

    only_sums(agrees(mesh, penalty, normal(2, 3), rows(normal(5, 2), mesh)))
    third = ag.grad(ag.grad(ag.grad(lambda k, x: np.sum(np.sin(k * x)), mesh=mesh)))
    assert np.isclose(third(0.5, rows(normal(5), mesh)), -np.sum(normal(5) ** 3 * np.cos(0.5 * normal(5))))


def check_the_other_transforms(mesh):
    def function(w, x, steps):
        for _ in range(2):
            x = np.tanh(x * w["scale"] + w["shifts"][1]) - x.max(0)
        return np.sum(x * x) * steps

    def declined(w, x, steps):
        del w["shifts"]
        return x * w["scale"]

    def each(x, d_x, **options):
        w, d_w = ({"scale": normal(3) + k, "shifts": [0.1, 0.2 + k]} for k in (0, 1))
        return [
            ag.jvp(function, (w, x, 2), (d_w, d_x, None), **options),
            ag.jvp(lambda x: (np.exp(x), x > 0, 3), (x,), (normal(4, 3),), **options),
            ag.hvp(function, **options)(w, d_w, x, steps=2),
            ag.hvp(lambda x: np.var(x) ** 2, **options)(x, d_x),
            ag.hessian(lambda k, x: np.sum(np.sin(k * x)), **options)(normal(3), x),
            ag.jacobian(lambda x, k: (x.mean(0) * k, np.max(x)), (0, 1), **options)(x, 2.0),
        ]

    x, d_x = rows(normal(4, 3), mesh), rows(np.cos(normal(4, 3)), mesh)
    assert_close(gathered(each(x, d_x, mesh=mesh)), on_one_rank(mesh, partial(each, x.gather(), d_x.gather())))
    with pytest.warns(UserWarning, match="does all the work"):
        out, d_out = ag.jvp(declined, ({"scale": 2.0, "shifts": 0}, x, 0), (None, d_x, None), mesh=mesh)
    assert_close((out, d_out), (2 * x.gather(), 2 * d_x.gather()))
    with pytest.raises(parallel.LayoutError, match="not in the pieces of its argument"):
        ag.jvp(lambda x: x * x, (x,), (distribute(normal(4, 3), (1, 3), mesh),), mesh=mesh)
    step = ag.grad(lambda x: np.mean(x * x), mesh=mesh)
    assert ag.source(step, x) == parallel.plan(step, x, devices=3, rank=mesh.rank).source
    assert "all_reduce" in ag.ssa(step, x) and "np.mean(x * x)" in ag.explain(step, x)


def check_rules_and_hooks_are_given_whole_arrays(mesh):
    def centred(x, w):
        return x * w - np.mean(x)

    @ag.rule(centred)
    def _(x, w, out, dout):
        return np.cumsum(dout, 0) * w, np.max(dout * out, 0)

    def loss(x, w):
        return np.sum(np.sin(centred(x, w) * ag.on_grad(x, lambda d: d / np.linalg.norm(d))))

    def linear(x):
        return doubled(x) * x

    ag.rule(doubled := lambda x: x + 0.0)(lambda x, out, dout: (2 * dout[::-1],))
    x = rows(normal(4, 2), mesh)
    with warnings.catch_warnings(action="ignore"):
        agrees(mesh, loss, x, normal(2))
        assert_close(ag.jvp(linear, (x,), (x,), mesh=mesh), ag.jvp(linear, (normal(4, 2),), (normal(4, 2),)))
    assert "all-gather" in kinds(agrees(mesh, lambda x, w: np.sum(np.sin(centred(x, w)) * x), x, normal(2)))


def check_sharded_layers(mesh):
    def make(wrap):
        return nn.Sequential(wrap(nn.Linear(2, 3, dtype=float, rng=0)), wrap(nn.Dropout()), nn.Tanh()).eval()

    def loss(net, x):
        return np.sum(net(x) ** 2)

    plain, split = make(lambda layer: layer), make(lambda layer: shard(layer, ((3, 1),)))
    assert_close(ag.grad(loss, mesh=mesh)(split, normal(4, 2)), ag.grad(loss)(plain, normal(4, 2)))
    assert kinds(parallel.plan(loss, split, normal(4, 2), devices=3)) == ["all-reduce"] * 2
    assert_close(split.state_dict(), plain.state_dict())


def check_the_function_itself(mesh):
    def accuracy(net, x, labels, scale=1):
        return scale * np.mean(net(x).argmax(1) == labels), net(x), "done"

    def declined(x):
        return {"text": str(np.sum(x).round(6))}

    net, x, labels = nn.Linear(2, 3, dtype=float, rng=0), normal(5, 2), np.arange(5) % 3
    found = ag.differentiable(accuracy, mesh=mesh)(net, rows(x, mesh), rows(labels, mesh), scale=100)
    assert_close(found, accuracy(net, x, labels, 100))
    with pytest.warns(UserWarning, match="does all the work"):
        assert ag.differentiable(declined, mesh=mesh)(rows(x, mesh)) == declined(x)


def check_copies(mesh):
    x = rows(normal(4, 2), mesh)
    shallow, deep = copy.copy(x), copy.deepcopy(x)
    shallow.local, deep.local[...] = x.local + 1, 5
    agrees(mesh, lambda a, b, c, d: np.sum(a * b * b * c * np.sin(d)), x, shallow, deep, x)
    with pytest.raises(pickle.PicklingError, match="belongs to one job"):
        pickle.dumps(x)


def check_a_function_that_the_compiler_declines(mesh):
    def loss(x, w):
        x *= 2
        try:
            return np.sum(np.sin(x) * w)
        except KeyError:
            return 0.0

    with pytest.warns(UserWarning, match="every rank gathers the arguments and does all the work, because it may"):
        plan = agrees(mesh, loss, rows(normal(4, 2), mesh), normal(2))
        found = ag.vjp(loss, rows(normal(4, 2), mesh), normal(2), mesh=mesh)[1](3.0)
    assert kinds(plan) == ["all-gather"] and "except KeyError" in plan.source
    assert_close(gathered(found), ag.vjp(loss, normal(4, 2), normal(2))[1](3.0))
    legacy, unseen = np.random.RandomState(mesh.rank), random.Random(mesh.rank)
    with pytest.raises(parallel.DisagreementError, match="the state of the random generator legacy"):
        ag.grad(lambda x: np.sum(x * legacy.rand(4)), mesh=mesh)(rows(normal(4), mesh))
    with pytest.warns(UserWarning), pytest.raises(parallel.DisagreementError, match="the value of the gradient"):
        ag.grad(lambda x: np.sum(x * unseen.random()), mesh=mesh)(rows(normal(4), mesh))


def check_a_mesh_of_some_ranks(mesh):
    part = parallel.Mesh(mesh.comm.Split(mesh.rank // 2))
    assert part.size == (2, 2, 1)[mesh.rank]
    agrees(part, lambda x, w: np.sum(np.sin(x * w)), rows(normal(5), part), 1.0 + mesh.rank // 2)
    with pytest.raises(ag.Ast2GradError, match="belongs to another mesh"):
        ag.grad(lambda x: np.sum(x * x), mesh=mesh)(distribute(normal(5), (1,), part))


def check_the_examples_in_the_docs(mesh):
    page = (ranks.ROOT / "docs" / "sharding.md").read_text()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        names = define("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))).__globals__
    assert names["value"] < 0.1 and names["d_w1"].layout == (1, 3)
    table, source = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert all(text in printed.getvalue() for text in [table, *re.findall(r".*all_\w+\(.*", source)])


CHECKS = ranks.checks_in(globals())
