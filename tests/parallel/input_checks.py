"""Bad input on a mesh of three ranks."""

import numpy as np
import pytest

import ast2grad as ag
from ast2grad import nn, parallel
from ast2grad.parallel import Sharded, distribute, shard
from tests.parallel import ranks
from tests.parallel.ranks import assert_close, normal, rows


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
