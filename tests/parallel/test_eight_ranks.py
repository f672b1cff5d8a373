"""On eight real ranks, values and gradients are those of one process."""

import itertools

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import parallel
from ast2grad.nn.functional import relu
from ast2grad.parallel import collectives, distribute, routes, shard
from tests.parallel import programs, ranks
from tests.parallel.ranks import agrees, kinds, normal

pytestmark = pytest.mark.slow


def reshaped_product(pieces):
    mul = shard(np.multiply, (pieces, pieces))

    def loss(x, y):
        return np.sum(relu(mul(x.reshape(10000, 36, 1), y)))

    return loss


def check_reshape_multiply_relu_sum(mesh):
    x, y = normal(10000, 36), normal(10000, 36, 1)
    for pieces in [(8, 1, 1), (4, 2, 1)]:
        agrees(mesh, reshaped_product(pieces), x, y)
        plan = agrees(mesh, reshaped_product(pieces), distribute(x, pieces[:2], mesh), distribute(y, pieces, mesh))
        assert [(each.kind, each.bytes) for each in plan.collectives] == [("all-reduce", 8)]


def check_two_layers_by_columns_then_rows(mesh):
    columns, rows = shard(np.matmul, ((1, 1), (1, 8))), shard(np.matmul, ((1, 8), (8, 1)))

    def loss(w1, b1, w2, x):
        return np.mean(rows(relu(columns(x, w1) + b1), w2) ** 2)

    w1, b1, w2, x = normal(5, 19), normal(19), normal(19, 3), normal(7, 5)
    agrees(mesh, loss, w1, b1, w2, x)
    pieces = distribute(w1, (1, 8), mesh), distribute(b1, (8,), mesh), distribute(w2, (8, 1), mesh)
    plan = agrees(mesh, loss, *pieces, x, argnums=(0, 1, 2))
    assert [(each.kind, each.bytes) for each in plan.collectives] == [("all-reduce", 7 * 3 * 8)]


def check_a_change_of_layout(mesh):
    first, second = shard(np.multiply, ((8, 1), (8, 1))), shard(np.tanh, ((2, 4),))
    x = distribute(normal(13, 10), (8, 1), mesh)
    assert kinds(agrees(mesh, lambda x: np.sum(second(first(x, x))), x)) == ["all-to-all", "all-reduce", "all-to-all"]


def check_a_product_split_three_ways(mesh):
    product = shard(np.matmul, ((2, 2), (2, 2)))
    agrees(mesh, lambda a, b: np.sum(np.sin(product(a, b))), distribute(normal(5, 7), (2, 2), mesh), normal(7, 3))


def check_every_pair_of_layouts(mesh):
    """Some pieces are empty, and some are held by several ranks."""
    array, place = normal(7, 3), routes.Place(mesh.size, mesh.rank, mesh._channel)
    layouts = [(a, b) for a in (1, 2, 4, 8) for b in (1, 2, 4, 8) if a * b <= 8]
    for source, target in itertools.permutations([distribute(array, each, mesh) for each in layouts], 2):
        (route,) = routes.moved(place, array.shape, source._cuts(8), target._cuts(8))
        before, found = mesh.bytes_sent, getattr(collectives, route.kind.replace("-", "_"))(source.local, route)
        np.testing.assert_array_equal(found, target.local, strict=True)
        assert mesh.bytes_sent - before == (0 if route.is_local else 8 * route.elements_sent())


def check_pieces_that_do_not_fit_together(mesh):
    with pytest.raises(parallel.DisagreementError, match=r"rank 0 has shape \(2, 3\) and rank 5 has \(2, 4\)"):
        parallel.Sharded(np.ones((2, 3 + (mesh.rank == 5))), (8, 1), mesh)
    with pytest.raises(
        parallel.DisagreementError, match=r"rank 0 has shape \(4,\) of float64, and rank 7 has shape \(5,"
    ):
        ag.grad(lambda x: np.sum(x * x), mesh=mesh)(np.ones(4 + (mesh.rank == 7)))


CHECKS = ranks.checks_in(globals()) | programs.seeded(0, 3)


@pytest.mark.parametrize("name", CHECKS)
def test_on_eight_ranks(name):
    ranks.require_passed(8, "tests.parallel.test_eight_ranks", name)
