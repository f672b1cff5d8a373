"""`jacobian` and `hessian`. Each has the effects of one plain call."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..compiler.jacobians import JacobianRequest
from ..compiler.nesting import Derived
from ..dynamic import links
from ..dynamic.interpreter import ambient
from ..errors import NotStatic
from ..frontend.lowering import Lowering
from ..frontend.lowering.handlers import handles
from ..runtime import adjoint_dtype
from ..support import trees
from ..support.interception import intercepted
from .base import P, Transformed
from .compiled import like
from .linearised import Linearised
from .options import Argnums, Options, positional, runs_directly
from .products import HessianProduct  # noqa: F401  Pickles name it here.
from .reverse import Gradient
from .taped import Call, Taped, side_by_side

if TYPE_CHECKING:
    from .patterns import Structure


class Jacobian(Transformed):
    """For each leaf of the output, a gradient whose leaves have the shape `out.shape + x.shape`."""

    order = 1
    has_aux = False
    sparse: Any = False  # True, or a pattern.
    _given: Structure | None = None  # That pattern, once it has been seen to miss nothing.

    def __init__(
        self,
        function: Callable[..., Any],
        argnums: Argnums,
        options: Options,
        suffix: str,
        stack: bool = False,
        has_aux: bool = False,
        sparse: object = False,
    ) -> None:
        super().__init__(function, options, suffix)
        self.argnums, self.stack, self.has_aux, self.sparse = argnums, stack, has_aux, sparse
        if sparse is not False:
            from .patterns import as_option

            self.sparse = as_option(sparse)
        elif not stack and argnums is not None and options.mode == "source":
            hashable = argnums if isinstance(argnums, (int, str)) else tuple(argnums)
            self.request = JacobianRequest(hashable, has_aux, self.order)

    def differentiated(self) -> Callable[..., Any]:
        """The function of which this is the Jacobian."""
        return self.function

    @intercepted
    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        call = positional(self.function, self.argnums, args, kwargs)
        if self.sparse is not False:
            from .sparse import sparse_matrices

            found, aux = sparse_matrices(self, call)
            return (found, aux) if self.has_aux else found
        if runs_directly(self.options):
            with contextlib.suppress(NotStatic):
                return self._from_generated_code(call)
        elif self.request and (run := ambient()) and run.level:
            if (result := links.call(run.level, self, call[1:])) is not NotImplemented:
                return result
        return self._from_a_tape(call)

    def _from_generated_code(self, call: Call) -> object:
        chosen, args, _ = call
        linearised = Linearised(self.differentiated(), self.options, call, self.has_aux)
        matrix, start, rows = linearised.dense(), 0, {}
        is_one_block = len(linearised.output_shapes) == len(linearised.variables) == len(chosen) == 1

        def block(part: np.ndarray, shape: tuple[int, ...], path: trees.Path) -> object:
            if path not in linearised.variables:
                return None
            x, span = linearised.variables[path]
            own = part if is_one_block else np.array(part[:, span], adjoint_dtype(x))
            return own.reshape(shape + np.shape(x)) if shape or np.ndim(x) else like(own[0, 0], x)

        def row(part: np.ndarray, shape: tuple[int, ...]) -> object:
            if self.stack:
                return part.reshape(*shape, linearised.width)
            found = [trees.mirror_variables(args[i], lambda path, _: block(part, shape, (i, *path))) for i in chosen]  # noqa: B023
            return found[0] if isinstance(self.argnums, int) else tuple(found)

        for k, shape in zip(linearised.setup.outputs, linearised.output_shapes):
            stop = start + math.prod(shape)
            rows[k] = row(matrix[start:stop], shape)
            start = stop
        (result,) = linearised.setup.function.body.yields
        value = result[0] if self.has_aux else result
        found = trees.with_leaves(value, map(rows.get, range(len(list(trees.leaves(value))))))
        aux = linearised.finish()
        return (found, aux) if self.has_aux else found

    def _from_a_tape(self, call: Call) -> object:
        with contextlib.closing(Taped(self.differentiated(), self.options, call, self.has_aux)) as taped:
            blocks = iter(taped.blocks())

            def row(_: trees.Path, leaf: Any) -> object:
                if not trees.is_number(leaf):
                    return None
                if self.stack:
                    return side_by_side(next(blocks), leaf)
                by_argument = taped.recorded.by_argument(next(blocks))
                return by_argument[0] if isinstance(self.argnums, int) else by_argument

            found = trees.mirror(taped.value, row)
            return (found, taped.aux) if self.has_aux else found


class Hessian(Jacobian):
    order = 2
    _inner: Callable[..., Any] | None = None

    def differentiated(self) -> Callable[..., Any]:
        if self._inner is None or self._inner.function is not self.function:  # type: ignore[attr-defined]
            if self.options.mesh is not None or self.sparse is not False:
                self._inner = Gradient(
                    self.function, self.argnums, self.options, with_value=False, has_aux=self.has_aux
                )
            else:
                self._inner = Jacobian(self.function, self.argnums, self.options, "jacobian", has_aux=self.has_aux)
        return self._inner


@overload
def jacobian(
    f: Callable[P, Any],
    argnums: Argnums = 0,
    *,
    stack: bool = False,
    has_aux: bool = False,
    sparse: object = False,
    **options: object,
) -> Callable[P, Any]: ...
@overload
def jacobian(
    f: None = None,
    argnums: Argnums = 0,
    *,
    stack: bool = False,
    has_aux: bool = False,
    sparse: object = False,
    **options: object,
) -> Callable[[Callable[P, Any]], Callable[P, Any]]: ...
def jacobian(
    f: Callable[..., Any] | None = None,
    argnums: Argnums = 0,
    *,
    stack: bool = False,
    has_aux: bool = False,
    sparse: object = False,
    **options: object,
) -> Any:
    """A function that gives the Jacobian of `f`, of shape `out.shape + x.shape`, or `(jacobian, aux)` with `has_aux`.

    With `stack`, the entries of all the chosen arguments share one last axis, as SciPy's `curve_fit` wants. With
    `sparse=True`, or a known pattern, it is a `scipy.sparse.csr_array` of shape `(out.size, x.size)`.
    """
    if f is None:
        return functools.partial(jacobian, argnums=argnums, stack=stack, has_aux=has_aux, sparse=sparse, **options)
    return Jacobian(f, argnums, Options.of(f, options), "jacobian", stack, has_aux, sparse)


@overload
def hessian(
    f: Callable[P, Any], argnums: Argnums = 0, *, has_aux: bool = False, sparse: object = False, **options: object
) -> Callable[P, Any]: ...
@overload
def hessian(
    f: None = None, argnums: Argnums = 0, *, has_aux: bool = False, sparse: object = False, **options: object
) -> Callable[[Callable[P, Any]], Callable[P, Any]]: ...
def hessian(
    f: Callable[..., Any] | None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: object = False,
    **options: object,
) -> Any:
    """A function that gives the Hessian of `f`, of shape `out.shape + x.shape + x.shape`, then `aux` if asked.

    With `sparse=True`, or a known pattern, `f` must be scalar, and it is a `csr_array` with both triangles.
    """
    if f is None:
        return functools.partial(hessian, argnums=argnums, has_aux=has_aux, sparse=sparse, **options)
    return Hessian(f, argnums, Options.of(f, options), "hessian", False, has_aux, sparse)


@handles(jacobian, hessian)
def _in_compiled_code(low: Lowering, function: object, f: object, argnums: Any = 0, *, has_aux: Any = False) -> Derived:
    argnums, has_aux = low.fixed((argnums, has_aux))
    if argnums is None:
        raise NotStatic("a Jacobian is taken in no argument")
    return Derived(f, JacobianRequest(argnums, has_aux, 1 if function is jacobian else 2))
