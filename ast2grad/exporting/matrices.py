"""The body of an exported Jacobian or Hessian.

It makes the real call first, which raises, warns and has effects as the user's function does. In reverse mode that is
the forward function of a pair. Forward mode runs a silent copy for each chunk, on spares of the inputs that change.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from ..compiler import rehearsal, vectors
from ..compiler.derivatives import Pair
from ..compiler.nesting import Request
from ..compiler.program import Program
from ..errors import NotStatic
from ..ir.nodes import Function, is_list, ndim, type_of
from ..transforms.compiled import matched
from ..transforms.linearised import Linearised, Setup
from ..transforms.matrices import Jacobian
from ..transforms.named import origins_of
from ..transforms.options import Options
from ..transforms.taped import Call
from . import products
from .arguments import Arguments
from .definitions import Definitions
from .results import dict_of, not_plain, places_in, tuple_of


class Matrix:
    """Its methods add to `lines`. Those that set up a product give the name of that."""

    def __init__(
        self,
        df: Jacobian,
        call: Call,
        names: list[str],
        definitions: Definitions,
        arguments_for: Callable[[Program, object], Arguments],
    ) -> None:
        self.df, self.call, self.definitions, self.arguments_for = df, call, definitions, arguments_for
        self.namespace, self.spell = definitions.namespace, definitions.namespace.text
        self.function, self.options = df.differentiated(), Options(checkpoint=df.options.checkpoint)
        if isinstance(found := matched(self.function, *call, may_gather=False), NotStatic):
            raise found
        self.program, _, named = found
        self.arguments = arguments_for(self.program, self.function)
        body, origins = self.program.function.body, origins_of(self.program, call[0], named)
        self.seeded = [k for i in call[0] for k, origin in origins.items() if origin == (i,)]  # The variables' places.
        self.places = Request(has_aux=df.has_aux, sum_outputs=True).outputs(body.yields[0])
        self.results, params = [self.program.results[k] for k in self.places], [body.params[k] for k in self.seeded]
        is_direct = len(origins) == len(self.seeded) == len(call[0]) and not any(map(is_list, params))
        if not (is_direct and self.results and params) or any(type_of(x).may_be("c") for x in (*self.results, *params)):
            raise not_plain()
        self.names = names
        hints = "inputs", "out", "outputs", "variables", "matrix"
        self.inputs, self.out, self.outputs, self.variables, self.matrix = map(self.namespace.fresh, hints)
        self.lines = list(self.arguments.checks)

    def body(self) -> list[str]:
        result = self._result()
        if self.df.has_aux:
            result += f", {self.out}[1]"
        return [*self.lines, f"return {result}"]

    def linearised(self, function: Callable[..., object]) -> Linearised:
        return Linearised(function, self.options, self.call, self.df.has_aux, may_gather=False)

    def _result(self) -> str:
        linearised, is_tall = None, False
        # Reverse mode serves if the call cannot be rehearsed, or if the example's values make it raise.
        with contextlib.suppress(Exception):
            linearised = self.linearised(self.function)
            is_tall = linearised.is_tall()
        has_many = is_tall or len(self.results) > 1 or bool(ndim(self.results[0]))
        setup = linearised.setup if linearised and has_many else None
        if setup:
            self.keep_inputs(setup)
        if setup and is_tall:
            self.call_plainly()
            product = self.push(setup)
        else:
            product = self.call_and_pull(is_wide=has_many)
        parts = [product, self.outputs, self.variables, f"axis={is_tall:d}"]
        if setup:
            sizes = vectors.sizes_function(setup.function, setup.seeded, setup.outputs, "numpy")
            measure = self.definitions.plain(sizes, sizes.name)
            parts.append(f"largest=lambda: {measure}(*{self._spared(self.inputs, setup.changed)})[1]")
        self.lines.append(f"{self.matrix} = {self.spell(products.dense)}({', '.join(parts)})")
        return self._arranged()

    def _arranged(self) -> str:
        name, stack = self.namespace.fresh("rows"), self.df.stack
        parts = [self.matrix, self.outputs] if stack else [self.matrix, self.outputs, self.variables]
        self.lines.append(
            f"{name} = {self.spell(products.stacked_rows if stack else products.blocks)}({', '.join(parts)})"
        )
        suffix = "[0]" if isinstance(self.df.argnums, int) and not stack else ""
        rows = {k: f"{name}[{n}]{suffix}" for n, k in enumerate(self.places)}
        (result,) = self.program.function.body.yields
        leaves = (rows.get(k, "None") for k in range(len(self.program.results)))
        return self._nest(result[0] if self.df.has_aux else result, leaves)

    def _nest(self, like: object, leaves: Iterator[str]) -> str:
        if isinstance(like, dict):
            return dict_of({key: self._nest(item, leaves) for key, item in like.items()})
        if not isinstance(like, (tuple, list)):
            return next(leaves)
        items = [self._nest(item, leaves) for item in like]
        if hasattr(like, "_fields"):
            return f"{self.spell(type(like))}({', '.join(items)})"
        return tuple_of(items) if isinstance(like, tuple) else f"[{', '.join(items)}]"

    def keep_inputs(self, setup: Setup) -> None:
        self.lines.append(f"{self.inputs} = {self._spared(tuple_of(self.arguments.inputs), setup.changed)}")

    def _spared(self, inputs: str, places: list[int]) -> str:
        return f"{self.spell(rehearsal.spare)}({inputs}, {places})" if places else inputs

    def call_plainly(self) -> None:
        self._call(self.out, self.program.function, f"{self.program.function.name}_forward")

    def call_and_pull(self, is_wide: bool) -> str:
        function, checkpoint = self.program.function, self.options.checkpoint
        key = Pair, tuple(self.seeded), tuple(self.places), checkpoint
        pair = self.program.product(
            key, lambda: Pair(function, self.seeded, self.places, "numpy", checkpoint=checkpoint)
        )
        if isinstance(pair, NotStatic):
            raise pair
        self._call(f"{self.out}, saved", pair.functions[0], pair.functions[0].name)
        sweep = vectors.backward_sweep(pair, is_wide)
        pullback = self.definitions.pullback(sweep.function, f"{function.name}_pullback")
        return self._product("pull", sweep, pullback, "saved", self.outputs)

    def _call(self, targets: str, function: Function, name: str) -> None:
        leaves = [place for _, place in places_in(self.program.function.body.yields[0], self.out)]
        outputs, variables = [leaves[k] for k in self.places], [self.names[i] for i in self.call[0]]
        self.lines += [
            f"{targets} = {self.definitions.plain(function, name)}({', '.join(self.arguments.inputs)})",
            f"{self.outputs}, {self.variables} = [{', '.join(outputs)}], [{', '.join(variables)}]",
        ]

    def push(self, setup: Setup) -> str:
        assert setup.forward is not None
        sweep, zeros = setup.forward, self.spell(np.zeros)
        # The sweep takes its tangents in the order of the inputs, and one for each array that is written to.
        own = [f"d{n}" for n in range(len(self.seeded))]
        tangents = dict(zip(self.seeded, own))
        for k in setup.program.written:
            shape = f"(*inputs[{k}].shape, d0.shape[-1])" if sweep.is_wide else f"inputs[{k}].shape"
            tangents[k] = f"{tangents[k]}.copy()" if k in tangents else f"{zeros}({shape}, inputs[{k}].dtype)"
        call = f"(*{self._spared('inputs', setup.changed)}, {', '.join(tangents[k] for k in setup.seeded)})[1]"
        name = self.definitions.sweep(sweep.function, f"{setup.function.name}_pushforward", ["inputs", *own], call)
        return self._product("push", sweep, name, self.inputs, self.variables)

    def _product(self, hint: str, sweep: vectors.Sweep, *parts: str) -> str:
        name = self.namespace.fresh(hint)
        if sweep.obstacle:
            self.lines.append(f"# One direction at a time, because {' '.join(sweep.obstacle.reason.split())}.")
        self.lines.append(f"{name} = {self.spell(products.product_of)}({', '.join(parts)}, is_wide={sweep.is_wide})")
        return name
