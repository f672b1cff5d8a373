"""`linearize`."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..compiler.rehearsal import spare
from ..errors import NotStatic
from ..runtime import adjoint_dtype
from ..support import trees
from ..support.interception import intercepted
from .linearised import Linearised
from .options import Argnums, Options, positional, runs_directly
from .recorded import plain
from .taped import Call, Taped

Product = Callable[[np.ndarray], np.ndarray]


@intercepted
def linearize(
    f: Callable[..., Any], /, *args: object, argnums: Argnums = 0, **options: object
) -> tuple[Any, LinearOperator]:
    """`(out, operator)`: the Jacobian of `f` at these arguments as a `LinearOperator` of shape `(out.size, x.size)`.

    The operator keeps what it needs, so the arguments may change afterwards.
    """
    settings, call = Options.of(f, options), positional(f, argnums, args, {})
    if runs_directly(settings):
        with contextlib.suppress(NotStatic):
            return _from_generated_code(f, settings, call)
    taped = Taped(f, settings, call, has_aux=False)
    weakref.finalize(taped.recorded, taped.recorded.tape.close)
    taped.require_real("linearize")
    taped.recorded.tape.release_all()
    dtype = np.result_type(*{adjoint_dtype(x) for x in taped.recorded.variables} or {np.dtype(float)})
    return plain(taped.recorded.tape, taped.value), _operator(taped.shape, dtype, taped.push, taped.pull)


def _from_generated_code(f: Callable[..., Any], options: Options, call: Call) -> tuple[Any, LinearOperator]:
    real, own = Linearised(f, options, call, has_aux=False), Linearised(f, options, call, has_aux=False)
    if real.setup.program.is_speculative or real.setup.forward is None:
        raise NotStatic("its derivatives may need a tape after all")
    real.setup.pair  # noqa: B018  It is too late to be refused afterwards.
    own.inputs = tuple(spare(own.inputs, own.setup.program.arrays + own.setup.changed))
    out = real.real_call()
    leaves = list(trees.leaves(out))
    height = sum(np.size(leaves[k]) for k in own.setup.outputs)

    def in_chunks(product: Product) -> Product:
        def whole(seeds: np.ndarray) -> np.ndarray:
            width = own.chunk_for(seeds.shape[1])
            return np.concatenate([product(seeds[:, k : k + width]) for k in range(0, seeds.shape[1], width)], 1)

        return whole

    return out, _operator((height, own.width), own.dtype, in_chunks(own.push), in_chunks(own.pull))


def _operator(shape: tuple[int, int], dtype: np.dtype[Any], push: Product, pull: Product) -> LinearOperator:
    def on_matrices(product: Product, height: int) -> Product:
        def apply(seeds: np.ndarray) -> np.ndarray:
            seeds = np.asarray(seeds).reshape(len(seeds), math.prod(seeds.shape[1:]))
            if not seeds.size:
                return np.zeros((height, seeds.shape[1]), dtype)
            return product(seeds.real) + 1j * product(seeds.imag) if np.iscomplexobj(seeds) else product(seeds)

        return apply

    forward, backward = on_matrices(push, shape[0]), on_matrices(pull, shape[1])
    return LinearOperator(shape, matvec=forward, rmatvec=backward, matmat=forward, rmatmat=backward, dtype=dtype)
