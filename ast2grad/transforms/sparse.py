"""A sparse Jacobian or Hessian: products with one seed for each colour, from which its entries are picked."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ..autodiff.sparsity.colouring import Integers, Part
from ..errors import Ast2GradError, NotStatic
from .base import definition_of
from .linearised import Linearised
from .options import Argnums, Options, runs_directly
from .patterns import Structure, by_argument, full_structure, given_structure, structure_of
from .taped import Call, Taped, followed

Product = Callable[[np.ndarray], np.ndarray]

_SUSPECTS = 8  # So many of the worst lines are looked into, and as many of the others.


class SparseJacobian(Protocol):
    """A `matrices.Jacobian` that was given `sparse=`."""

    function: Callable[..., Any]
    options: Options
    argnums: Argnums
    order: int
    stack: bool
    has_aux: bool
    sparse: Any  # True, or a pattern.
    _given: Structure | None

    def differentiated(self) -> Callable[..., Any]: ...


class _Chunk(NamedTuple):
    seeds: np.ndarray
    entries: Integers | slice
    places: Integers  # Of those, in the flattened product.


def sparse_matrices(df: SparseJacobian, call: Call) -> tuple[Any, Any]:
    """What `df` gives for a call, and its `aux`."""
    own, found = None, None
    structure: Structure | NotStatic
    try:
        own = Linearised(df.function, df.options, call, df.has_aux) if df.sparse is True else None
        structure = structure_of(own, df.order) if own else df._given or given_structure(df.sparse)
    except NotStatic as refusal:
        structure = refusal
    with contextlib.suppress(NotStatic):
        if runs_directly(df.options):
            linearised = own if own and df.order == 1 else Linearised(df.differentiated(), df.options, call, df.has_aux)
            if isinstance(structure, NotStatic):
                structure = full_structure(df.function, df.options, linearised.shape(), structure)
            found = from_generated_code(df, linearised, structure), linearised.finish()
    try:
        if own and not found:
            own.require_compiled_path()
    except NotStatic as refusal:
        structure = refusal
    matrix, aux = found or _from_a_tape(df, call, structure)
    return matrix if df.stack else by_argument(matrix, df.argnums, call, df.order), aux


def from_generated_code(df: SparseJacobian, linearised: Linearised, structure: Structure) -> sparse.csr_array:
    pattern, has_forward_mode = structure.pattern, linearised.setup.forward is not None
    scheme = structure.scheme(has_forward_mode)
    # Forward mode learns the height as it goes.
    if df.sparse is not True and (scheme.by_rows or not scheme.by_columns or linearised.width != pattern.shape[1]):
        _require_shape(df, linearised.shape())
    data = np.empty(pattern.nnz, linearised.dtype)
    for part, product in zip(scheme, (linearised.push, linearised.pull)):
        for seeds, entries, places in _chunks(structure, part, linearised.chunk_for(part.width)) if part else ():
            compressed = product(seeds)
            if df.sparse is not True:
                _require_shape(df, (linearised.height, linearised.width))
            data[entries] = compressed.take(places)
    if not pattern.nnz:  # For its errors, and for `aux`.
        linearised.run_forward()
    matrix = sparse.csr_array((data, pattern.indices.copy(), pattern.indptr.copy()), pattern.shape)
    if df.sparse is not True and df._given is None:
        _probe(df, matrix if has_forward_mode else matrix.T, linearised.push if has_forward_mode else linearised.pull)
        df._given = structure
    return matrix


def _from_a_tape(df: SparseJacobian, call: Call, found: Structure | NotStatic) -> tuple[Any, Any]:
    with contextlib.closing(Taped(df.differentiated(), df.options, call, df.has_aux)) as taped:
        taped.require_real("a sparse Jacobian")
        structure = (
            found if isinstance(found, Structure) else full_structure(df.function, df.options, taped.shape, found)
        )
        pattern, part = structure.pattern, structure.scheme(False).by_rows
        _require_shape(df, taped.shape, pattern)
        data = np.zeros(0)
        if part:
            compressed = taped.pull(_seeds(part, 0, part.width))
            data = followed(operator.getitem, compressed, (part.lines, part.directions))
        matrix = followed(sparse.csr_array, (data, pattern.indices.copy(), pattern.indptr.copy()), pattern.shape)
        if df.sparse is not True and df._given is None:
            _probe(df, sparse.csr_array((data.copy(), pattern.indices, pattern.indptr), pattern.shape).T, taped.pull)
            df._given = structure
        return matrix, taped.aux


def _seeds(part: Part, start: int, width: int) -> np.ndarray:
    return (part.colours[:, None] == np.arange(start, start + width)).astype(float)


def _chunks(structure: Structure, part: Part, width: int) -> Iterator[_Chunk]:
    if width == part.width:
        if id(part) not in structure.chunks:
            structure.chunks[id(part)] = _Chunk(
                _seeds(part, 0, width), part.entries, part.lines * width + part.directions
            )
        yield structure.chunks[id(part)]
        return
    entries = np.arange(structure.pattern.nnz)[part.entries]
    for start in range(0, part.width, width):
        own = (start <= part.directions) & (part.directions < start + width)
        yield _Chunk(_seeds(part, start, width), entries[own], part.lines[own] * width + part.directions[own] - start)


def _require_shape(df: SparseJacobian, shape: tuple[int, int], pattern: sparse.csr_array | None = None) -> None:
    own = (df.sparse if pattern is None else pattern).shape
    if own != shape:
        what = "Jacobian" if df.order == 1 else "Hessian"
        raise Ast2GradError(
            f"the pattern has the shape {own}, but the {what} has the shape {shape}",
            definition_of(df.function),
            "It needs a row for each element of the result, and a column for each variable. sparse=True finds it.",
        )


def _probe(df: SparseJacobian, matrix: sparse.sparray, product: Product) -> None:
    """An entry that the pattern misses is lost, or added to another. Either shows in a product with a random vector."""
    rng = np.random.default_rng(0)
    vector = rng.uniform(0.5, 1.5, matrix.shape[1]) * rng.choice([-1.0, 1.0], matrix.shape[1])
    expected, eps = product(vector[:, None])[:, 0], np.finfo(matrix.dtype).eps
    with np.errstate(all="ignore"):
        scales = abs(matrix) @ abs(vector)
        allowed = np.sqrt(eps) * scales + 1000 * eps * np.max(scales, initial=0, where=np.isfinite(scales))
        gaps = abs(matrix @ vector - expected)
    ranked = np.flatnonzero(gaps > allowed)
    if not len(ranked):
        return
    # Rounding inside the function may be to blame. It is not if a line depends on something outside its own entries.
    ranked = ranked[np.argsort(-gaps[ranked])]
    suspects = np.union1d(ranked[:_SUSPECTS], ranked[:: -(-len(ranked) // _SUSPECTS)])
    lines = sparse.csr_array(matrix)[suspects].tocoo()
    seeds = np.repeat(vector[:, None], len(suspects), 1)
    seeds[lines.coords[::-1]] = 0.0
    if len(wrong := suspects[abs(product(seeds)[suspects, np.arange(len(suspects))]) > allowed[suspects]]):
        line = "row" if matrix.format == "csr" else "column"
        raise Ast2GradError(
            f"the pattern misses entries that are not zero, such as one in {line} {wrong[0]}",
            definition_of(df.function),
            "Add them, or pass sparse=True to have the pattern found.",
        )
