"""`vmap` on a mesh of three ranks, and the matrices that take one."""

import collections
import contextlib
import itertools
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn, parallel
from ast2grad.parallel.channel import Channel
from tests.parallel import ranks
from tests.parallel.ranks import assert_close, normal, rows

Pair = collections.namedtuple("Pair", "total field")
ran = []


def misfit(v, shot):
    u = shot.copy()
    for _ in range(3):
        u[1:] += np.sin(v[1:] * u[:-1])
    return np.sum(u**2)


def logged(v, shot):
    ran.append(int(shot[0]))
    return misfit(v, shot)


def survey(count):
    return np.column_stack([np.arange(count), normal(count, 3)])


@contextlib.contextmanager
def costs(mesh, reductions, items=None):
    """`items` has the numbers of those that each rank runs."""
    ran.clear()
    with mock.patch.object(Channel, "all_reduce", autospec=True, side_effect=Channel.all_reduce) as all_reduce:
        yield
    assert all_reduce.call_count == reductions
    assert items is None or mesh.comm.allgather(ran) == items


def same(mesh, compute, tolerance=1e-10):
    assert_close(compute(mesh=mesh), compute(), tolerance)


def check_each_rank_runs_its_share(mesh):
    for count, shares in [(7, [[0, 1, 2], [3, 4], [5, 6]]), (2, [[0], [1], []])]:
        with costs(mesh, 0, shares):
            found = ag.vmap(logged, (None, 0), mesh=mesh)(normal(4), survey(count))
        assert_close(found, np.array([misfit(normal(4), shot) for shot in survey(count)]))


def check_axes_and_containers_of_a_map(mesh):
    def function(tree, scale):
        return {"pair": Pair(np.sum(tree["x"] * scale), tree["x"] > 0), "shared": (tree["w"] * 2, "text", None)}

    def loss(tree, **options):
        out = ag.vmap(function, ({"x": -1, "w": None},), out_axes, **options)(tree, scale=tree["x"][0])
        return np.sum(np.sin(out["pair"].total)) + np.sum(out["shared"][0] ** 2), out

    out_axes = {"pair": Pair(0, -1), "shared": None}
    for count in (1, 5):
        tree = {"x": normal(2, count), "w": normal(3)}
        same(mesh, lambda **options: ag.value_and_grad(partial(loss, **options), has_aux=True)(tree))
    assert_close(ag.vmap(np.sum, mesh=mesh)(rows(normal(4, 2), mesh)), normal(4, 2).sum(1))
    d_x = ag.grad(lambda x: np.sum(ag.vmap(np.sin)(x)), mesh=mesh)(rows(normal(4, 2), mesh))
    assert_close(d_x.gather(), np.cos(normal(4, 2)))


def check_a_map_has_one_reduction_wherever_the_mesh_is_given(mesh):
    for count, shares in [(4, [[0, 1], [2], [3]]), (1, [[0], [], []])]:
        v, shots = normal(4), survey(count)
        expected = ag.value_and_grad(lambda v, shots: np.sum(ag.vmap(misfit, (None, 0))(v, shots)))(v, shots)
        for f, inner, outer in itertools.product([misfit, logged], [None, mesh], [None, mesh]):
            made = ag.vmap(f, (None, 0), mesh=inner)
            for loss in [
                lambda v: np.sum(made(v, shots)),
                lambda v: np.sum(ag.vmap(f, (None, 0), mesh=inner)(v, shots)),
                *[lambda v: np.sum(ag.vmap(f, (None, 0))(v, shots))] * (inner is None),
            ]:
                is_spread = bool(inner or outer)
                with costs(mesh, is_spread, shares if is_spread and f is logged else None):
                    assert_close(ag.value_and_grad(loss, mesh=outer)(v), expected)
    with costs(mesh, 1):
        assert_close(ag.grad(ag.vmap(misfit, (None, 0), mesh=mesh), sum_outputs=True)(v, shots), expected[1])


def check_all_that_the_items_share_is_summed(mesh):
    layer, fixed = nn.Linear(4, 1, dtype=np.float32, rng=0), normal(4)

    def loss(v, k, z, shots, **options):
        w, first = np.exp(v), np.zeros(4) * v

        def item(shot):
            rare = np.sum(first * shot) if shot[0] == 4 else 0.0  # Only the last rank comes here.
            return misfit(w, shot) * k + np.sum(w[::-1] * fixed * abs(z * shot[1])) + layer(shot)[0] + rare

        out = ag.vmap(item, **options)(shots)
        w *= 2
        return np.sum(np.cos(out)) + np.sum(w**2) * k

    def gradient(**options):  # `fixed` is a variable as an argument, and a constant in the closure.
        return ag.grad(partial(loss, **options), "all", params=layer.parameters())(fixed, 0.5, 1 + 2j, survey(5))

    with costs(mesh, 1):
        same(mesh, gradient, 1e-6)


def check_an_object_that_holds_its_mesh_and_its_map(mesh):
    class Survey:
        def __init__(self, mesh=None):
            self.mesh, self.each = mesh, ag.vmap(Survey.one, (None, 0), mesh=mesh)

        def one(self, shot):
            return sum(misfit(v, shot) for v in self.fields.values())

        def loss(self, v):
            self.fields = {object(): v * 2, object(): v + v}  # Equal values, under keys that differ between ranks.
            return np.sum(self.each(self, survey(2)))

    same(mesh, lambda **options: ag.grad(Survey(**options).loss)(normal(4)))


def check_maps_in_maps_and_one_after_another(mesh):
    def loss(v, shots, **options):
        inner = ag.vmap(misfit, (None, 0), **options)
        stage = ag.vmap(lambda shot: inner(v, np.outer(v, shot)), **options)(shots)
        return np.sum(ag.vmap(ag.grad(misfit), (None, 0), **options)(v, np.tanh(stage)) ** 2)

    with costs(mesh, 2):
        same(mesh, lambda **options: ag.value_and_grad(partial(loss, **options))(normal(4), survey(4)))


def check_a_map_as_machine_code(mesh):
    pytest.importorskip("llvmlite")

    def each(**options):
        mapped = ag.vmap(misfit, (None, 0), backend="native", **options)
        return ag.grad(lambda v: np.sum(mapped(v, survey(4))), backend="native")(normal(4))

    same(mesh, each)


def check_the_other_transforms_of_a_map(mesh):
    def misfits(v, **options):
        return ag.vmap(lambda shot: logged(v, shot), **options)(survey(4))

    v, shares = normal(4), [[0, 1], [2], [3]]
    for transform, reductions in [
        (lambda f, **options: ag.jvp(f, (v,), (v[::-1],), **options), 0),
        (lambda f, **options: ag.vjp(f, v, **options)[1](v), 1),
        (lambda f, **options: ag.vjp(f, v, mode="eager", **options)[1](v), 1),
        (lambda f, **options: ag.grad(f, sum_outputs=True, checkpoint=True, **options)(v), 1),
        (lambda f, **options: ag.differentiable(f, **options)(v), 0),
    ]:
        expected = transform(misfits)
        for f, options in [(partial(misfits, mesh=mesh), {}), (misfits, {"mesh": mesh})]:
            with costs(mesh, reductions, shares):
                assert_close(transform(f, **options), expected)
    same(mesh, lambda **options: ag.jacobian(partial(misfits, **options))(v))
    same(mesh, lambda **options: ag.jacobian(misfits, **options)(v))


def check_a_map_that_cannot_be_spread_runs_whole(mesh):
    def loss(v, **options):
        return np.sum(ag.vmap(lambda shot: misfit(v, shot), **options)(survey(4)))

    def counted(**options):
        numbers = itertools.count()
        return ag.vmap(lambda x: x * next(numbers), **options)(normal(4))

    def unordered(v, **options):
        terms = {lambda x, w=w: w * x for w in (v * 2, v + v)}
        return np.sum(ag.vmap(lambda x: sum(term(x) for term in terms), **options)(normal(4)))

    for reason, compute in [
        ("terms holds .* in no order", lambda **options: ag.grad(partial(unordered, **options))(1.0)),
        ("differentiated again", lambda **options: ag.hessian(partial(loss, **options))(normal(4))),
        ("differentiated again", lambda **options: ag.hvp(loss, **options)(normal(4), normal(4))),
        ("share an iterator, numbers", counted),
    ]:
        with pytest.warns(UserWarning, match=f"every rank runs all the items of vmap, because .*{reason}"):
            same(mesh, compute)
    _, pullback = ag.vjp(partial(loss, mesh=mesh), normal(4))
    with pytest.raises(ag.UnsupportedError, match="cannot be differentiated"):
        ag.grad(lambda d: np.sum(pullback(d)[0]))(1.0)


def check_items_may_not_change_what_they_share(mesh):
    rng, scratch, kept, count = np.random.default_rng(0), np.ones(4), [], 0

    def writes(v, shot):
        scratch[:] = shot
        return np.sum(scratch * v)

    def writes_the_same(v, shot):
        kept[0][:] = v
        return np.sum(shot)

    def counts(v, shot):
        nonlocal count
        count += 1
        return v[0] * count

    kept.append(normal(4))
    for deed, item in [
        ("writes to scratch", writes),
        ("writes to argument 1", lambda v, shot: np.sum(np.multiply(shot, 2, out=shot) * v)),
        ("assigns count", counts),
        ("draws from rng", lambda v, shot: v[0] * rng.normal()),
        ("draws from NumPy's global generator", lambda v, shot: v[0] * np.random.rand()),
        (r"leaves a differentiated value in kept\[0\]", writes_the_same),
        (r"leaves a differentiated value in kept\[1\]", lambda v, shot: kept.append(v * shot) or v[0]),
    ]:
        with pytest.raises(ag.UnsupportedError, match=f"run on different ranks, but one {deed}"):
            ag.grad(lambda v, f: np.sum(ag.vmap(f, (None, 0), mesh=mesh)(v, survey(2))))(normal(4), item)
    same(mesh, lambda **options: ag.vmap(lambda seed: np.random.default_rng(seed).normal(), **options)(np.arange(4)))


def check_an_error_in_one_item_is_raised_on_every_rank(mesh):
    class Local(Exception):
        pass

    def fails(x, error):
        if x == 3:
            raise error
        return x

    def loss(v):
        return np.sum(ag.vmap(lambda k: opaque(v) if k == 3 else v, mesh=mesh)(np.arange(4)))

    opaque, on_mesh = ag.primitive(lambda x: x * 2), partial(ag.vmap, mesh=mesh)
    inner = ag.differentiable(lambda x: str(x), mesh=mesh)
    for kind, text, compute in [
        (KeyError, "lost", lambda x: on_mesh(fails, (0, None))(x, KeyError("lost"))),
        (ag.Ast2GradError, "raised Local", lambda x: on_mesh(fails, (0, None))(x, Local())),
        (ag.NoRuleError, "", lambda _: ag.grad(loss)(1.0)),
        (ag.Ast2GradError, r"\(1,\) on rank 0, but \(2,\) on rank 1", on_mesh(lambda k: np.ones(1 + k // 2))),
        (ag.Ast2GradError, "differs between the items", on_mesh(lambda k: k // 2, 0, None)),
        (ag.Ast2GradError, "makes a call on a mesh", on_mesh(inner)),
        (parallel.DisagreementError, "the value of args", lambda x: on_mesh(np.sin)(x + mesh.rank)),
        (parallel.DisagreementError, "the value of v", lambda _: ag.grad(loss)(1.0 + mesh.rank)),
    ]:
        with pytest.raises(kind, match=text or None):
            compute(np.arange(4))


def check_matrices_and_tangents_with_aux(mesh):
    def function(k, x):
        return np.sum(np.sin(k * x), 0), {"mean": x.mean(0), "count": 3, "scale": 0.5, "name": "fit"}

    def scalar(k, x):
        value, aux = function(k, x)
        return np.sum(value), aux

    def each(x, **options):
        return [
            ag.jacobian(function, has_aux=True, **options)(normal(3), x),
            ag.hessian(scalar, has_aux=True, **options)(normal(3), x),
            ag.jvp(function, (normal(3), x), (normal(3), None), has_aux=True, **options),
        ]

    assert_close(each(rows(normal(4, 3), mesh), mesh=mesh), each(normal(4, 3)))


def check_sparse_matrices_and_linearize(mesh):
    def function(k, x):
        return np.sum(np.sin(k * x), 0)

    def each(x, **options):
        found = [
            ag.jacobian(function, sparse=True, **options)(normal(3), x),
            ag.jacobian(function, sparse=np.eye(3), **options)(normal(3), x),
            ag.hessian(lambda k, x: np.sum(function(k, x)), sparse=True, **options)(normal(3), x),
            ag.jacobian(function, 1, sparse=True, **options)(normal(3), x),
        ]
        return [matrix.toarray() for matrix in found]

    expected = each(normal(4, 3))
    assert_close(each(normal(4, 3), mesh=mesh), expected)
    with warnings.catch_warnings(action="ignore", category=ag.PerformanceWarning):
        assert_close(each(rows(normal(4, 3), mesh), mesh=mesh), expected)
    with pytest.raises(ag.UnsupportedError, match="linearize does not work on a mesh"):
        ag.linearize(function, normal(3), normal(4, 3), mesh=mesh)


CHECKS = ranks.checks_in(globals())
