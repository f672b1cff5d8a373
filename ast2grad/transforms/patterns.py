"""`sparsity`, and the patterns that are remembered with what they depend on."""

from __future__ import annotations

import copy
import functools
import hashlib
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..analysis.activity import number_type
from ..autodiff.preparation import prepared
from ..autodiff.sparsity import sets
from ..autodiff.sparsity.colouring import Scheme, scheme_for
from ..autodiff.sparsity.dependence import Dependence
from ..autodiff.sparsity.detection import Detector
from ..codegen.module import Module
from ..compiler.derivatives import definitions_for, module_for, runnable
from ..errors import Ast2GradError, NotStatic, PerformanceWarning, Position, UnsupportedError
from ..frontend.limits import collecting_rarely
from ..ir.nodes import Op, is_generator
from ..support import trees
from ..support.interception import intercepted
from .base import definition_of
from .linearised import Linearised, Setup, Variable, variables_in
from .options import Argnums, Options, positional
from .taped import Call, Taped, followed

_MOST_FULL = 10**8  # Entries. More would exhaust the memory before the warning was read.
_warned: dict[Any, Any] = {}


class Structure:
    """A pattern, with the ways to compress it."""

    def __init__(self, pattern: sparse.csr_array, is_symmetric: bool) -> None:
        self.pattern = pattern
        self.scheme: Callable[[bool], Scheme] = functools.cache(
            lambda has_forward_mode: scheme_for(pattern, has_forward_mode, is_symmetric)
        )
        self.chunks: dict[Any, Any] = {}


def given_structure(pattern: sparse.csr_array) -> Structure:
    """Symmetry is not assumed of a pattern, nor of a Hessian that may pass through rules."""
    return Structure(pattern, is_symmetric=False)


def as_option(given: Any) -> bool | sparse.csr_array:
    """True, or a private copy of a pattern. An entry that a sparse matrix stores counts even if it is zero."""
    if isinstance(given, (bool, np.bool_)):
        return bool(given)
    if not sparse.issparse(given):
        given = np.asarray(given)
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise Ast2GradError(
            f"sparse must be True, False or a matrix, not of shape {given.shape} and dtype {given.dtype}"
        )
    entries = sparse.coo_array(given)
    return sparse.csr_array((np.ones(entries.nnz, bool), entries.coords), entries.shape)


class _Analysis:
    def __init__(self, setup: Setup, order: int) -> None:
        if order == 2 and setup.program.has_rules:
            raise NotStatic("second derivatives pass through a rule or hook")
        self.function = setup.function.clone()
        body = self.function.body
        leaves = list(trees.leaves(body.yields))
        variables = [body.params[k] for k in setup.origins]
        aliases, activity, _ = prepared(body, variables, [leaves[k] for k in setup.outputs], with_writes=False)
        self.dependence = Dependence(aliases, activity, variables)
        self.callees = Module(found).globals if (found := definitions_for([self.function])) else {}
        self.deciding = functools.cache(self._deciding)
        self.tracing = functools.cache(self._tracing)

    def _deciding(self, uncovered: frozenset[Op]) -> tuple[list[int], list[int]]:
        """The inputs that a pattern depends on: integers, and those that may change without changing it."""
        params, places = self.function.body.params, self.dependence.inputs(uncovered)
        kinds = {k: number_type(params[k]) for k in places}
        loose = [k for k, kind in kinds.items() if (kind.may_be("fc") if kind else is_generator(params[k]))]
        return [k for k, kind in kinds.items() if kind and k not in loose], loose

    def _tracing(self, uncovered: frozenset[Op]) -> Callable[..., None]:
        traced = self.dependence.tracing(self.function, uncovered, self.deciding(uncovered)[1])
        function: Callable[..., None] = module_for("numpy", runnable(traced)[0]).functions[0]
        return function


class _Found:
    """A pattern, and the inputs for which it was found."""

    def __init__(self, linearised: Linearised, analysis: _Analysis, order: int, earlier: _Found | None) -> None:
        def seeds(own: Variable | list[Variable]) -> object:
            if isinstance(own, list):
                return list(map(seeds, own))
            return sets.variables(own.span.start, np.shape(own.value))

        setup, detector = linearised.setup, Detector(analysis.dependence, analysis.callees, order)
        given = {k: seeds(linearised.spans(k)) for k in setup.origins}
        with collecting_rarely():
            pattern = detector.pattern(linearised.spare_inputs(), given, setup.outputs, linearised.width)
        is_known = (
            earlier
            and earlier.structure.pattern.shape == pattern.shape
            and not (earlier.structure.pattern != pattern).nnz
        )
        self.structure: Structure = (
            earlier.structure if earlier and is_known else Structure(pattern, is_symmetric=order == 2)
        )
        self._analysis, self._uncovered = analysis, frozenset(detector.uncovered)
        exact, loose = analysis.deciding(self._uncovered)
        self._exact, self._loose = ({k: copy.deepcopy(linearised.inputs[k]) for k in each} for each in (exact, loose))
        self._digest = self._traced(linearised) if loose else b""

    @np.errstate(all="ignore")
    def _traced(self, linearised: Linearised) -> bytes:
        self._analysis.tracing(self._uncovered)(*linearised.spare_inputs(), digest := hashlib.blake2b())
        return digest.digest()

    def holds_for(self, linearised: Linearised) -> bool:
        def are_unchanged(kept: dict[int, Any]) -> bool:
            return all(_is_same(old, linearised.inputs[k]) for k, old in kept.items())

        return are_unchanged(self._exact) and (are_unchanged(self._loose) or self._traced(linearised) == self._digest)


def _is_same(old: Any, new: Any) -> bool:
    if type(old) is list:
        return all(map(_is_same, old, new))
    return bool((old == new).all() if type(old) is np.ndarray else old == new)


def structure_of(linearised: Linearised, order: int) -> Structure:
    setup, key = linearised.setup, (Structure, order, linearised.shapes())
    analysis = setup.made((_Analysis, order), lambda: _Analysis(setup, order))
    known: _Found | None = setup.remembered.get(key)
    try:
        if known is None or not known.holds_for(linearised):
            known = setup.remember(key, _Found(linearised, analysis, order, known))
    except Exception as error:  # If it is the function's own, the real call will raise it as it should be.
        raise NotStatic(f"it raises {type(error).__name__}: {error}") from error
    return known.structure


def deciding_inputs(linearised: Linearised, order: int) -> tuple[list[int], list[int]]:
    """The places of the inputs on which the pattern that was just found depends: integers, and the others."""
    known: _Found = linearised.setup.remembered[Structure, order, linearised.shapes()]
    return list(known._exact), list(known._loose)


def full_structure(
    function: Callable[..., Any], options: Options, shape: tuple[int, int], refusal: NotStatic
) -> Structure:
    """All that can be said of a function that does not compile whole."""
    reason = f"no sparsity pattern can be found, because {refusal.reason}"
    place = refusal.position or definition_of(function) or Position("<ast2grad>", "", 0)
    if options.strict or math.prod(shape) > _MOST_FULL:
        raise UnsupportedError(reason, place, "Pass the pattern as sparse=.")
    message = f"ast2grad: {reason}. Every entry is kept. If you know the pattern, pass it as sparse=."
    warnings.warn_explicit(message, PerformanceWarning, place.filename, place.line, registry=_warned)
    return Structure(sparse.csr_array(np.ones(shape, bool)), is_symmetric=False)


def by_argument(matrix: sparse.csr_array, argnums: Argnums, call: Call, order: int) -> object:
    """A matrix for each chosen argument, or at order 2 for each pair of them."""
    if isinstance(argnums, int):
        return matrix
    chosen, args, _ = call
    spans, start = {}, 0
    for i in dict.fromkeys(chosen):
        size = sum(np.size(x) for x, _ in variables_in(args, (i,)).values())
        spans[i] = slice(start, start + size)
        start += size
    if start != matrix.shape[1]:
        raise UnsupportedError(
            "a sparse matrix cannot be split between arguments that are sharded",
            remedy="Choose one argument, or pass stack=True.",
        )

    def blocks(rows: slice) -> tuple[Any, ...]:
        return tuple(followed(type(matrix).__getitem__, matrix, (rows, spans[i])) for i in chosen)

    return blocks(slice(None)) if order == 1 else tuple(blocks(spans[i]) for i in chosen)


@intercepted
def sparsity(f: Callable[..., Any], /, *args: object, argnums: Argnums = 0, order: int = 1, **options: object) -> Any:
    """The pattern of the Jacobian of `f` at such arguments, or with `order=2` of the Hessian, as a boolean `csr_array`.

    It covers both arms of a branch on the variables, and keeps entries that happen to be zero.
    """
    if order not in (1, 2):
        raise Ast2GradError(f"order must be 1 for a Jacobian or 2 for a Hessian, not {order!r}")
    settings, call = Options.of(f, options), positional(f, argnums, args, {})
    try:
        linearised = Linearised(f, settings, call, has_aux=False)
        linearised.require_compiled_path()
        structure = structure_of(linearised, order)
    except NotStatic as refusal:
        taped = Taped(f, settings, call, has_aux=False)
        taped.close()
        structure = full_structure(f, settings, (taped.shape[order - 1], taped.shape[1]), refusal)
    return by_argument(structure.pattern.copy(), argnums, call, order)
