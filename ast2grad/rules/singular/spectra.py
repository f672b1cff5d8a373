"""What is done with the results of one eigenvalue or singular value decomposition.

A function of the matrix that is rebuilt from them gets the derivative of `rebuilt` where values are close. Any other
use of a tied value's vectors gets NaN from the decomposition's rule, unless its cotangent is zero. That is not proof
that it does not matter: `log(w)` is zero at 1, and yet moves. So a result that combines values with the vectors of
repeated ones is given NaN here.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...runtime import has_close_values, matrix_product, repeated, substitute, times, undefined_if
from ..matrices import adjoint, hermitian_from, transposed
from ..registry import Aliasing, Primitive, lookup
from .engine import Call, Engine, Expression, Operand, evaluate
from .factors import Factor, Follower, Product, selection
from .rebuilding import probe, rebuilt

# Each has its matrix as the parameter `a`, and its results in the order of NumPy's function of that name.
DECOMPOSITIONS: dict[Any, str] = {np.linalg.eigh: "eigh", np.linalg.eig: "eig", np.linalg.svd: "svd"}
_DEEPEST_FORMULA = 50


@dataclass(frozen=True)
class Use:
    """How a value depends on the decomposition."""

    on_values: bool = False
    columns: tuple[Expression, ...] = ()  # The places of the vectors that it depends on.
    formula: Expression | None = None  # For a known function of the values, and of nothing else that they affect.
    factor: Factor | None = None


def _places(array: Any, axis: int) -> Any:
    return np.arange(np.shape(array)[axis])


def _any_repeated(is_repeated: Any, columns: Any) -> Any:
    # The extra columns of a full decomposition have no value.
    return np.any(is_repeated[..., np.minimum(columns, np.shape(is_repeated)[-1] - 1)])


def _spoilt(result: Any, vectors: Any, is_repeated: Any) -> Any:
    link = np.sum(times(np.real(vectors), np.any(is_repeated, axis=-1)[..., None, None]))
    return substitute(result, result + undefined_if(link, True))


def _are_paired(first: Any, second: Any, values: Any) -> Any:
    return len(first) == len(second) and np.all((first == second) & (first < np.shape(values)[-1]))


def _placed(first: Any, second: Any, columns: Any, values: Any) -> Any:
    """The product of two factors' weights for each value, which is zero for one that was left out."""
    choice = (columns[:, None] == _places(values, -1)).astype(values.dtype)
    return matrix_product(first * second * np.ones(len(columns), values.dtype), choice)


def _of_hermitian(a: Any, lower: bool, weights: Any, slopes: Any, values: Any, vectors: Any) -> Any:
    return rebuilt(hermitian_from(a, lower), weights, slopes, values, vectors, adjoint(vectors), "eigenvectors")


def _of_general(a: Any, weights: Any, slopes: Any, values: Any, vectors: Any) -> Any:
    return rebuilt(a, weights, slopes, values, vectors, np.linalg.inv(vectors), "eigenvectors")


def _of_rectangular(a: Any, first: str, second: str, weights: Any, slopes: Any, u: Any, s: Any, vh: Any) -> Any:
    u, vh = u[..., : np.shape(s)[-1]], vh[..., : np.shape(s)[-1], :]
    if first == "right":
        a, u, vh = adjoint(a), adjoint(vh), adjoint(u)
    if first == second:
        return rebuilt(a @ adjoint(a), weights, slopes, s, u, adjoint(u), "gram")
    return rebuilt(a, weights, slopes, s, u, vh, "singular")


def _between(first: Any, matrix: Any, second: Any) -> Any:
    product = matrix if first is None else first @ matrix
    if second is None:
        return product
    return product @ (second if np.ndim(second) == 1 else transposed(second))


def _between_pairs(first: Any, matrix: Any, second: Any) -> Any:
    rows = np.eye(np.shape(matrix)[-1], dtype=matrix.dtype) if second is None else second
    return np.sum((matrix if first is None else first @ matrix) * rows, axis=-1)


def _is_fresh(engine: Engine, function: Any, result: Operand) -> bool:
    """Whether a copy can stand for the result."""
    record = lookup(function)
    if isinstance(record, Primitive) and function is not operator.getitem:
        return record.aliasing is Aliasing.FRESH
    return not engine.lengths(result)


class Spectrum:
    def __init__(self, engine: Engine, kind: str, arguments: dict[str, Any], results: Sequence[Operand]) -> None:
        self.engine, self.kind = engine, kind
        self.is_close = engine.call(has_close_values, results[kind == "svd"])
        if not engine.may_hold(self.is_close):
            return
        self.a, self.results = engine.keep(arguments["a"]), [engine.keep(result) for result in results]
        self.lower = arguments.get("UPLO") in ("L", "l")
        self.values, self.vectors = self.results[kind == "svd"], self.results[kind != "svd"]
        self.are_values_used = engine.is_variable(results[kind == "svd"])
        self.is_repeated = engine.call(repeated, self.values)
        self.placeholder = Expression()  # For the values.
        self.every_column = Expression(_places, self.values, -1)

    def first_facts(self) -> list[Use]:
        def vectors(factor: Factor) -> Use:
            return Use(columns=(factor.columns,), factor=factor)

        rank = len(self.engine.lengths(self.vectors))
        values = Use(on_values=True, formula=self.placeholder)
        left = Factor("left", Expression(_places, self.vectors, -1), rank)
        if self.kind != "svd":
            return [values, vectors(left)]
        right = Factor("right", Expression(_places, self.results[2], -2), rank, is_conjugated=True, is_transposed=True)
        return [vectors(left), values, vectors(right)]

    def after(self, call: Call, result: Operand) -> tuple[Operand, Use | None]:
        engine, facts = self.engine, call.facts
        use = Use(any(fact.on_values for fact in facts), tuple({c: None for fact in facts for c in fact.columns}))
        if not use.columns:
            formula = call.formula(engine) if all(fact.formula for fact in facts) else None
            return result, replace(use, formula=formula if formula and formula.depth < _DEEPEST_FORMULA else None)
        found = Follower(engine, call).follow()
        if isinstance(found, Factor):
            columns = use.columns if found.partner else (found.columns,)
            return result, replace(use, columns=columns, factor=found)
        if isinstance(found, Product) and (first_is_plain := self._order(found)) is not None:
            return engine.when(self.is_close, lambda: self._rebuilt(found, first_is_plain, result), result), None
        if call.function is operator.getitem and (factor := facts[0].factor) and not factor.partner:
            if picked := selection(engine, factor, call.args[1]):
                chosen = Expression(operator.getitem, factor.columns, call.deferred(engine, picked[0]))
                use = replace(use, columns=(chosen,))
        if use.on_values and _is_fresh(engine, call.function, result):
            return self.undefined_if_repeated(use, result), None
        return result, use

    def undefined_if_repeated(self, use: Use, result: Operand) -> Operand:
        """`result`, or a copy whose derivative is NaN if it uses the vectors of a repeated value."""
        return self.engine.when(self.is_close, lambda: self._spoilt_if_repeated(use, result), result)

    def _spoilt_if_repeated(self, use: Use, result: Operand) -> Operand:
        engine = self.engine
        tests = [engine.call(_any_repeated, self.is_repeated, each) for each in evaluate(engine, use.columns, {})]
        is_used = functools.reduce(functools.partial(engine.call, operator.or_), tests)
        return engine.when(is_used, lambda: engine.call(_spoilt, result, self.vectors, self.is_repeated), result)

    def _order(self, product: Product) -> bool | None:
        """Whether the product is a function of the matrix, or else its transpose. None if it is neither."""
        first, second = product.first, product.second
        is_real = not self.engine.is_complex(self.vectors)
        if "inverse" in (first.basis, second.basis):
            is_plain = is_real or not (first.is_conjugated or second.is_conjugated)
            is_pair = first.basis != second.basis and self.kind != "svd"
            return first.basis == "left" if is_plain and is_pair else None
        if self.kind == "eig" or not (is_real or first.is_conjugated != second.is_conjugated):
            return None
        return is_real or second.is_conjugated

    def _rebuilt(self, product: Product, first_is_plain: bool, result: Operand) -> Operand:
        engine, first, second = self.engine, product.first, product.second
        columns = evaluate(engine, (first.columns, second.columns), {})
        formula = Expression(_placed, first.weights, second.weights, columns[0], self.values)

        def weights_at(values: Operand) -> Operand:
            return evaluate(engine, formula, {self.placeholder: values})

        def compute() -> Operand:
            weights, slopes = engine.jvp(weights_at, self.values, engine.call(probe, self.values))
            if slopes is None:
                slopes = engine.call(np.zeros_like, weights)
            if first_is_plain:
                matrix = self._function(first.basis, second.basis, weights, slopes)
            else:
                matrix = engine.call(transposed, self._function(second.basis, first.basis, weights, slopes))
            model = Expression(_between_pairs if product.finish else _between, first.applied, matrix, second.applied)
            if product.finish:
                model = Expression(product.finish, model)
            return engine.call(substitute, result, evaluate(engine, model, {}))

        return engine.when(engine.call(_are_paired, *columns, self.values), compute, result)

    def _function(self, first: str, second: str, weights: Operand, slopes: Operand) -> Operand:
        if self.kind == "eigh":
            return self.engine.call(_of_hermitian, self.a, self.lower, weights, slopes, *self.results)
        if self.kind == "eig":
            return self.engine.call(_of_general, self.a, weights, slopes, *self.results)
        return self.engine.call(_of_rectangular, self.a, first, second, weights, slopes, *self.results)

    def mixed(self, facts: Iterable[Use]) -> Use:
        facts = list(facts)
        columns = (self.every_column,) if any(fact.columns for fact in facts) else ()
        return Use(any(fact.on_values for fact in facts), columns)

    def assigned(self, fact: Use, shape: Any) -> Use:
        if fact.formula is None:
            return self.mixed([fact])
        return replace(fact, formula=Expression(np.broadcast_to, fact.formula, shape))
