"""What a function can do on a mesh. Three ranks cut most axes unevenly, and a short one leaves a rank with nothing."""

import contextlib
import copy
import dataclasses
import importlib.util
import io
import pickle
import re
import warnings
from functools import partial

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn, parallel
from ast2grad.nn import functional as F
from ast2grad.parallel import Sharded, distribute, shard
from tests.harness import define
from tests.parallel import ranks
from tests.parallel.ranks import agrees, assert_close, gathered, kinds, on_one_rank


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def rows(array, mesh):
    return distribute(array, (mesh.size,) + (1,) * (np.ndim(array) - 1), mesh)


def only_sums(plan):
    assert set(kinds(plan)) == {"all-reduce"}, plan


# Operations


def check_reductions_with_an_empty_piece(mesh):
    def loss(x):
        spread = np.var(x, 0, ddof=1) + x.std() + np.linalg.norm(x) + np.linalg.norm(x, axis=0)
        flags = np.any(x > 1, 0) + 2.0 * np.all(x > -1) + np.mean(x > 0) + np.count_nonzero(x > 0)
        return np.sum(spread * flags * (x.mean(0) + x.max(0) - np.min(x))) + np.sum(np.prod(x, 1) * np.argmax(x, 1))

    only_sums(agrees(mesh, loss, rows(normal(2, 5), mesh)))


def check_ties_share_across_ranks(mesh):
    x = np.array([[3.0, 1], [3, np.nan], [0, 1], [3, -np.inf], [3, 1]])
    agrees(
        mesh,
        lambda x: (np.max(x[:, 0]), (x.max(0), x.min(0), np.max(x > 2), np.min(x.T[:1]))),
        rows(x, mesh),
        has_aux=True,
    )


def check_a_discarded_infinity_on_one_rank(mesh):
    agrees(mesh, lambda x, w: np.sum(np.where(x > 0, np.sqrt(x * w), 0)), rows([1.0, 2, 3, 0], mesh), 2.0)


def check_dtypes(mesh):
    def loss(x, w):
        return np.sum(np.abs(x @ w) ** 2) + np.mean(np.abs(x))

    for dtype, tolerance in [(np.float32, 1e-5), (np.float16, 2e-2), (complex, 1e-10)]:
        x, w = ((a + 1j * a[::-1] if dtype is complex else a.astype(dtype)) for a in (normal(4, 3), normal(3)))
        agrees(mesh, loss, rows(x, mesh), w, tolerance=tolerance)
    agrees(mesh, lambda n, k: np.sum(n * n * k), rows(np.arange(5), mesh), 3)


def check_what_is_not_split_gathers_first(mesh):
    def loss(x, w):
        return np.sum(np.linalg.inv(x) * w) + np.sum(x[x > 0] ** 2) + np.sum(np.cumsum(x, 0) * x) + np.median(x)

    plan = agrees(mesh, loss, rows(normal(4, 4), mesh), normal(4))
    assert "inv is not split, so it gathers first" in str(plan)


def check_operations_along_other_axes(mesh):
    def loss(x, w):
        wide = np.concatenate((np.pad(x, ((0, 0), (1, 2))), np.diff(x), np.sort(x), np.repeat(x, 2, 1)), 1)
        waves = np.fft.irfft(np.fft.rfft(wide) * 1j) + np.einsum("ij->i", wide)[:, None]
        filled = np.broadcast_to(w, x.shape) * np.full_like(x, w[0]) + np.array([x[:, 0], x[:, 1], x[:, 2]]).T
        return np.sum(np.sin(waves)) + np.vdot(filled, np.cumprod(x, 1)) + np.dot(np.dot(2.0, x), w).sum()

    only_sums(agrees(mesh, loss, rows(normal(2, 3), mesh), normal(3)))


def check_a_length_known_only_at_run_time(mesh):
    def loss(x, w, keep):
        return np.sum(np.sin(x * w[keep]))

    for keep in ([True, False, True, True, True], [False, True, False, False, False]):
        plan = agrees(mesh, loss, rows(normal(4), mesh), normal(5), np.array(keep), argnums=(0, 1))
        assert kinds(plan) == ["all-reduce", "all-gather"]
    with pytest.raises(ValueError, match="broadcast"):
        ag.grad(loss, mesh=mesh)(rows(normal(4), mesh), normal(5), np.ones(5, bool))


def check_integers_that_decide_shapes(mesh):
    step = ag.grad(lambda x, w, n: np.sum(np.sin(x[:, :n] * w[n : 2 * n])), (0, 1), mesh=mesh)
    x, w = normal(4, 8), normal(16)
    for n in [1, 2, 1, 3, 4, 5, 6, 7]:
        assert_close(gathered(step(rows(x, mesh), w, n)), ag.grad(step.function, (0, 1))(x, w, n))


def check_picking_by_sharded_integers(mesh):
    def loss(table, tokens, labels):
        logits = table[tokens].mean(1)
        picked = logits[np.arange(len(labels)), labels] + np.take_along_axis(logits, labels[:, None], 1)[:, 0]
        hot = np.zeros(logits.shape)
        hot[np.arange(len(labels)), labels] = picked
        return np.sum(np.sin(hot + logits))

    rng = np.random.default_rng(0)
    tokens, labels = rows(rng.integers(6, size=(7, 2)), mesh), rows(rng.integers(4, size=7), mesh)
    only_sums(agrees(mesh, loss, normal(6, 4), tokens, labels))


def check_a_split_contraction_is_scattered(mesh):
    product, after = shard(np.matmul, ((1, 3), (3, 1))), shard(np.sin, ((1, 3),))
    a, b = distribute(normal(4, 5), (1, 3), mesh), rows(normal(5, 7), mesh)
    plan = agrees(mesh, lambda a, b: np.sum(after(product(a, b))), a, b)
    assert kinds(plan) == ["reduce-scatter", "all-reduce", "all-gather"]


def check_sharded_weights_are_gathered_for_use(mesh):
    plan = agrees(mesh, lambda w, x: np.sum(np.sin(x @ w)), rows(normal(4, 2), mesh), rows(normal(50, 4), mesh))
    assert kinds(plan) == ["all-gather", "all-reduce", "reduce-scatter"]


# Writes and control flow


def check_writes_to_arguments(mesh):
    def stays(u, k, totals):
        for _ in range(3):
            inner = u[:, 1:-1]
            inner += k * (u[:, 2:] - 2 * inner + u[:, :-2])
            totals += u.sum(0)
        return np.sum(u * u * totals)

    def crosses(u, k):
        u[1:-1] += k * (u[2:] + u[:-2])
        return np.sum(u * u)

    only_sums(agrees(mesh, stays, rows(normal(4, 5), mesh), 0.1, normal(5)))
    assert "all-gather" in kinds(agrees(mesh, crosses, rows(normal(5, 2), mesh), 0.1))


def check_a_loop_that_ends_on_the_data(mesh):
    def loss(x, w):
        while np.max(np.abs(x)) > 0.2:
            x = np.tanh(x @ w)
            last = x * x
            if np.sum(x) > 100:
                return np.sum(x)
        return np.sum(last)

    plan = agrees(mesh, loss, rows(normal(5, 2), mesh), np.eye(2) / 2 + 0.1)
    only_sums(plan)
    assert [each.times for each in plan.collectives if each.direction == "backward"] == [1]


def check_checkpoints_and_kernels(mesh):
    def loss(x, w, steps):
        for _ in range(steps):
            x = np.sin(x * w) - x.mean(0)
        return np.sum(x * x)

    agrees(mesh, loss, rows(normal(4, 2), mesh), normal(2), 9, argnums=(0, 1), checkpoint=True)
    if importlib.util.find_spec("numba"):
        found = ag.grad(loss, (0, 1), mesh=mesh, backend="numba")(rows(normal(4, 2), mesh), normal(2), 3)
        assert_close(gathered(found), ag.grad(loss, (0, 1))(normal(4, 2), normal(2), 3))


def check_random_draws(mesh):
    def loss(x, rng):
        return np.sum(F.dropout(F.dropout(x.T, rng=rng).T, 0.5, rng=rng) ** 2 * rng.normal(size=x.shape))

    for bits in (np.random.PCG64, np.random.MT19937):
        own, other = np.random.Generator(bits(1)), np.random.Generator(bits(1))
        assert own.integers(9, dtype=np.int32) == other.integers(9, dtype=np.int32)  # Half a word is left over.
        assert_close(
            ag.grad(loss, mesh=mesh)(rows(normal(5, 3), mesh), own).gather(), ag.grad(loss)(normal(5, 3), other)
        )
        assert own.integers(2**30, dtype=np.int32) == other.integers(2**30, dtype=np.int32)
    value, d_w = ag.value_and_grad(lambda w, x: np.sum(F.dropout(w) * x), mesh=mesh)(
        np.ones(40), rows(normal(4, 40), mesh)
    )
    assert len(set(mesh.comm.allgather(d_w.tobytes()))) == 1
    assert np.isclose(value, d_w.sum())


# Networks


def check_a_convolutional_network(mesh):
    options = {"dtype": float, "rng": np.random.default_rng(0)}
    layers = nn.Conv2d(1, 2, 3, padding=1, **options), nn.BatchNorm2d(2, **options), nn.ReLU(), nn.MaxPool2d(2)
    net = nn.Sequential(*layers, nn.Dropout(0.2, rng=1), nn.Flatten(), nn.Linear(8, 3, **options))
    x, y = rows(normal(5, 1, 4, 4), mesh), rows([0, 2, -100, 1, 1], mesh)
    plan = agrees(mesh, lambda net, x, y: F.cross_entropy(net(x), y), net, x, y, argnums=0)
    only_sums(plan)
    y.local[...] += 3 * (mesh.rank == 2)
    with pytest.raises(ValueError, match="not from -100 to 4"):
        ag.grad(lambda w, y: F.cross_entropy(w, y), mesh=mesh)(normal(5, 3), y)


def check_a_recurrent_network(mesh):
    layers = (
        nn.Embedding(5, 2, dtype=float, rng=0),
        nn.GRU(2, 3, dtype=float, rng=0),
        nn.Linear(3, 2, dtype=float, rng=0),
    )

    def loss(layers, tokens, lengths):
        output, last = layers[1](layers[0](tokens), lengths=lengths)
        return np.mean(layers[2](output) ** 2) + np.sum(last)

    tokens = distribute(np.arange(12).reshape(3, 4) % 5, (1, 3), mesh)
    plan = agrees(mesh, loss, layers, tokens, rows([3, 1, 0, 2], mesh), argnums=0)
    only_sums(plan)
    assert sum(each.direction == "backward" for each in plan.collectives) == 1


# The transforms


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

    with pytest.warns(UserWarning, match="every rank gathers the arguments and does all the work, because a Try"):
        plan = agrees(mesh, loss, rows(normal(4, 2), mesh), normal(2))
        found = ag.vjp(loss, rows(normal(4, 2), mesh), normal(2), mesh=mesh)[1](3.0)
    assert kinds(plan) == ["all-gather"] and "except KeyError" in plan.source
    assert_close(gathered(found), ag.vjp(loss, normal(4, 2), normal(2))[1](3.0))
    legacy = np.random.RandomState(mesh.rank)
    with pytest.warns(UserWarning), pytest.raises(parallel.DisagreementError, match="the value of the gradient"):
        ag.grad(lambda x: np.sum(x * legacy.rand(4)), mesh=mesh)(rows(normal(4), mesh))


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


# Bad input


def check_ranks_that_disagree(mesh):
    def loss(x, w, rng=None):
        return np.sum(x * w) * (1.0 if rng is None else rng.random())

    step, x, is_odd = ag.grad(loss, mesh=mesh), rows(normal(4, 2), mesh), mesh.rank == 1
    many = np.arange(4000.0).reshape(2000, 1, 2)
    for message, args in [
        (
            r"on w: rank 0 has shape \(2,\) of float64, and rank 1 has shape \(1, 2\)",
            (x, np.ones((1,) * is_odd + (2,))),
        ),
        (r"on x: rank 0 has shape \(4, 2\) .* rank 1 has shape \(5, 2\)", (rows(normal(4 + is_odd, 2), mesh), 1.0)),
        ("on the value of w: rank 0 has 0.0, and rank 1 has 1.0", (x, float(is_odd))),
        ("on the value of w.*\n(.*\n)*.*seed generators and layers alike", (x, many[:: 1 - 2 * is_odd])),
        ("on the value of x", (Sharded(np.full(3, 1.0 * is_odd), (1,), mesh), 1.0)),
        ("on the state of the random generator rng", (x, 1.0, np.random.default_rng(mesh.rank))),
    ]:
        with pytest.raises(parallel.DisagreementError, match=message):
            step(*args)
    with pytest.raises(parallel.DisagreementError, match="the array to gather"):
        step(x, 1.0) if is_odd else x.gather()
    with pytest.raises(parallel.DisagreementError, match="on x"):
        ag.grad(lambda x: shard(np.sum, ((3,),))(x), mesh=mesh)(np.ones((3,) * (1 + is_odd)))
    assert_close(step(x, 2.0).gather(), np.full((4, 2), 2.0))
    trusting = parallel.Mesh(compare_values=False)
    assert_close(ag.grad(loss, mesh=trusting)(x, 1.0 + is_odd).local, np.full(x.local.shape, 1.0 + is_odd))


def check_bad_layouts(mesh):
    x = rows(normal(4, 2), mesh)
    for message, make in [
        ("needs 2 pieces, which does not fit 3 devices", lambda: distribute(normal(4), (2,), mesh)),
        ("is for an array of 1 axes, but the array has 2", lambda: Sharded(normal(4, 2), (3,), mesh)),
        ("positive number of pieces", lambda: Sharded(normal(4), 3, mesh)),
        ("only arrays of numbers", lambda: distribute(np.array(["a"]), (1,), mesh)),
        ("this rank's piece has shape", lambda: setattr(x, "local", normal(4, 2))),
        ("needs 2 pieces", lambda: ag.grad(lambda x: shard(np.sum, ((2, 1),))(x), mesh=mesh)(x)),
    ]:
        with pytest.raises(parallel.LayoutError, match=message):
            make()
    for use in (np.asarray, np.sum, lambda x: 2 * x, lambda x: ag.grad(lambda k: np.sum(k * x))(1.0)):
        with pytest.raises(ag.UnsupportedError, match="no mesh splits the work"):
            use(x)
    with pytest.raises(nn.SettingError, match="weight cannot be a Sharded"):
        nn.Linear(2, 4).weight = x
    assert repr(x) == "Sharded(shape=(4, 2), layout=(3, 1), dtype=float64)"


CHECKS = ranks.checks_in(globals())


@pytest.mark.parametrize("name", CHECKS)
def test_on_three_ranks(name):
    ranks.require_passed(3, "tests.parallel.test_three_ranks", name)
