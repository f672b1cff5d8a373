"""The body of an exported sparse Jacobian or Hessian, whose pattern and colours are constants."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from ..autodiff.sparsity.colouring import Part
from ..errors import NotStatic, UnsupportedError
from ..transforms.base import definition_of
from ..transforms.linearised import Linearised
from ..transforms.patterns import Structure, deciding_inputs, given_structure, structure_of
from ..transforms.sparse import from_generated_code
from . import products, support
from .matrices import Matrix
from .results import tuple_of

_GIVE_IT = "Pass a pattern that holds for every call as sparse=, or export the dense matrix."


class SparseMatrix(Matrix):
    def _result(self) -> str:
        linearised, spell = self.linearised(self.function), self.spell
        structure = self._found() if self.df.sparse is True else self._given(linearised)
        setup, pattern, data = linearised.setup, structure.pattern, self.namespace.fresh("data")
        by_columns, by_rows = structure.scheme(setup.forward is not None)
        parts: dict[str, tuple[str, Part]] = {}
        if by_columns:
            self.keep_inputs(setup)
        if by_rows:
            parts["by_rows"] = self.call_and_pull(is_wide=by_rows.width > 1), by_rows
        else:
            self.call_plainly()
        if by_columns:
            parts["by_columns"] = self.push(setup), by_columns
        size = spell(products.size_of)
        fits = f"({size}({self.outputs}), {size}({self.variables})) == {pattern.shape}"
        self.lines += [
            f"{spell(support.require)}({fits}, 'the matrix has the shape {pattern.shape}')",
            f"{data} = {spell(np.empty)}({pattern.nnz}, {spell(linearised.dtype.type)})",
        ]
        for hint, (product, part) in parts.items():
            fields = part._replace(entries=np.arange(pattern.nnz)[part.entries])._asdict()
            table = self.namespace.named(hint, {key: each.astype(np.int32) for key, each in fields.items()})
            self.lines.append(
                f"{spell(products.fill)}({data}, {product}, {linearised.chunk_for(part.width)}, **{table})"
            )
        indices, indptr = (self.namespace.named(key, getattr(pattern, key)) for key in ("indices", "indptr"))
        self.lines.append(
            f"{self.matrix} = {spell(csr_array)}(({data}, {indices}.copy(), {indptr}.copy()), {pattern.shape})"
        )
        if self.df.stack or isinstance(self.df.argnums, int):
            return self.matrix
        spans = [f"{span.start}:{span.stop}" for _, span in linearised.variables.values()]
        rows = [
            tuple_of([f"{self.matrix}[{own}, {span}]" for span in spans])
            for own in (spans if self.df.order == 2 else [":"])
        ]
        return tuple_of(rows) if self.df.order == 2 else rows[0]

    def _given(self, linearised: Linearised) -> Structure:
        structure = given_structure(self.df.sparse)
        from_generated_code(self.df, linearised, structure)  # It raises if the pattern misses an entry here.
        for i in self.call[0]:
            self._require_shape(self.names[i], self.call[1][i])
        return structure

    def _found(self) -> Structure:
        """The pattern for the example, with checks on all that it depends on."""
        own, place = self.linearised(self.df.function), definition_of(self.df)
        try:
            structure = structure_of(own, self.df.order)
        except NotStatic as refusal:
            reason = f"no sparsity pattern can be found, because {refusal.reason}"
            raise UnsupportedError(reason, refusal.position or place, _GIVE_IT) from None
        exact, loose = deciding_inputs(own, self.df.order)
        arguments = self.arguments_for(own.setup.program, self.df.function)
        self.lines += [line for line in arguments.checks if line not in self.lines]
        for k in sorted({*arguments.live, *own.setup.changed}):  # The other inputs are constants.
            text, value, hint = arguments.inputs[k], own.inputs[k], own.setup.function.body.params[k].name
            if k in loose:
                reason = f"the sparsity pattern cannot be exported, because it depends on the values of {hint or text}"
                raise UnsupportedError(reason, place, _GIVE_IT)
            self._require_shape(text, value)
            if k in exact:
                kept = self.spell(value) if np.isscalar(value) else self.namespace.named(hint, value)
                self.lines.append(f"{self.spell(support.require_equal)}({text!r}, {text}, {kept})")
        return structure

    def _require_shape(self, text: str, value: object) -> None:
        if isinstance(value, (np.ndarray, list)):
            shape = support.shape_of(value)
            self.lines.append(f"{self.spell(support.require_shape)}({text!r}, {text}, {shape})")
