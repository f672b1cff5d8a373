"""Each primitive is batched and has its sparsity found, at its own samples."""

import contextlib

import numpy as np
import pytest
from scipy import sparse

import ast2grad as ag
from ast2grad.errors import NotStatic
from ast2grad.rules.registry import Form, Primitive
from tests.batches.comparing import assert_close, both_modes_agree, by_tape, found_sparse, maps_as_the_loop
from tests.rules.test_records import SAMPLED, programs_for
from tools.function_table import label

pytestmark = pytest.mark.slow

# Element-wise functions share one rule, so a few stand for all.
FEW = (np.where, np.multiply, np.divide, np.power, np.maximum, np.abs, np.arctan2, np.heaviside, np.ldexp)
PRIMITIVES = {
    id(record): pytest.param(f, record, id=label(f))
    for f, record in reversed(SAMPLED)
    if isinstance(record, Primitive) and (record.form is not Form.ELEMENTWISE or f in FEW)
}


@pytest.mark.parametrize(("function", "record"), PRIMITIVES.values())
def test_primitive(function, record):
    rng, spread = np.random.default_rng(0), 0.01 * (function is not np.arange)  # Its length would change.
    for program, values in programs_for(function, record):
        batch = [np.multiply.outer(1 - rng.uniform(0, spread, 3), x) for x in values]
        maps_as_the_loop(program, *batch)
        if len(values) > 1:
            maps_as_the_loop(program, batch[0], *values[1:], in_axes=(0, *[None] * len(values[1:])))
            maps_as_the_loop(program, *values[:-1], batch[-1], in_axes=(*[None] * len(values[1:]), 0))
        argnums = tuple(k for k, x in enumerate(values) if not np.iscomplexobj(x))
        if not argnums or not all(np.size(values[k]) for k in argnums):
            continue
        gradient = ag.grad(program, argnums)
        hessian = by_tape(gradient, values, argnums)
        with contextlib.suppress(NotStatic):  # The second derivatives of some do not compile.
            both_modes_agree(gradient, values, hessian, argnums)
            blocks = found_sparse(ag.hessian, program, *values, argnums=argnums)
            assert_close(sparse.block_array(blocks).toarray(), hessian)
