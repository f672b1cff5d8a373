"""What a function can do on a mesh. Three ranks cut most axes unevenly, and a short one leaves a rank with nothing."""

import importlib.util
from unittest import mock

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn
from ast2grad.nn import functional as F
from ast2grad.parallel import distribute, shard
from tests.parallel import input_checks, map_checks, ranks, transform_checks
from tests.parallel.ranks import agrees, assert_close, gathered, kinds, normal, only_sums, rows

pytestmark = pytest.mark.slow

# Operations


def check_reductions_with_an_empty_piece(mesh):
    def loss(x):
        spread = np.var(x, 0, ddof=1) + x.std() + np.linalg.norm(x) + np.linalg.norm(x, axis=0)
        flags = np.any(x > 1, 0) + 2.0 * np.all(x > -1) + np.mean(x > 0) + np.count_nonzero(x > 0)
        return np.sum(spread * flags * (x.mean(0) + x.max(0) - np.min(x))) + np.sum(np.prod(x, 1) * np.argmax(x, 1))

    only_sums(agrees(mesh, loss, rows(normal(2, 5), mesh)))


def check_a_sum_over_one_row_is_no_view(mesh):
    agrees(
        mesh, lambda w, x: np.sum(np.sin(x * np.einsum("ij->j", w))), rows(normal(1, 2), mesh), rows(normal(4, 2), mesh)
    )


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


def check_changes_of_layout_in_long_runs_and_in_short_ones(mesh):
    """Long runs go from array to array, and short ones through a buffer. The two ends need not do the same."""
    by_columns = shard(np.tanh, ((1, 3),))
    for shape in [(7, 400), (7, 191), (2, 400), (200, 2)]:
        weights = normal(*shape)[::-1]
        for x in (normal(*shape), np.asfortranarray(normal(*shape)), normal(*shape) * (0.5 + 0.1j)):
            plan = agrees(mesh, lambda x, w: np.sum(np.abs(by_columns(x * x) * w + 1)), rows(x, mesh), weights)
            assert "all-to-all" in kinds(plan)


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


def check_buffers_that_change_places_and_lists(mesh):
    def loss(x, w, n):
        a, b, kept, growing = x * 1, np.ones(x.shape), [x], x
        for _ in range(n):
            a, b = b, a
            a += w * b
            kept.append(np.sin(kept[-1]) * a)
            growing = np.concatenate((growing, growing[:, :1] * w), 1)
        return np.sum(a * b * kept[1] * kept.pop()) + np.sum(np.sin(growing))

    only_sums(agrees(mesh, loss, rows(normal(4, 2), mesh), normal(2), 3, argnums=(0, 1)))


def check_messages_too_long_for_one_count(mesh):
    def loss(x, w):
        product = shard(np.matmul, ((1, 3), (3, 1)))(x, w)
        return np.sum(np.sin(shard(np.multiply, ((3, 1), (3, 1)))(product, product))) + np.sum(np.sort(x, 0)[0])

    for most in (1, 4, 7):
        with mock.patch("ast2grad.parallel.channel.MOST_ELEMENTS", most):
            for whole in (normal(2, 5), normal(7, 2).astype(np.float16), normal(4) * 1j):
                np.testing.assert_array_equal(rows(whole, mesh).gather(), whole, strict=True)
            plan = agrees(mesh, loss, rows(normal(5, 4), mesh), normal(4, 3))
    assert {"all-gather", "reduce-scatter", "all-reduce"} <= set(kinds(plan)), plan


def check_checkpoints_and_kernels(mesh):
    def loss(x, w, steps):
        for _ in range(steps):
            x = np.sin(x * w) - x.mean(0)
        return np.sum(x * x)

    agrees(mesh, loss, rows(normal(4, 2), mesh), normal(2), 80, argnums=(0, 1), checkpoint=True)
    if importlib.util.find_spec("llvmlite"):
        found = ag.grad(loss, (0, 1), mesh=mesh, backend="native")(rows(normal(4, 2), mesh), normal(2), 3)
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


CHECKS = ranks.checks_in(globals()) | transform_checks.CHECKS | input_checks.CHECKS | map_checks.CHECKS


@pytest.mark.parametrize("name", CHECKS)
def test_on_three_ranks(name):
    ranks.require_passed(3, "tests.parallel.test_three_ranks", name)
