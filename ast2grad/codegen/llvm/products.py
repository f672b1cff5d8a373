"""Printing the product of small matrices, with each row of the result in vector registers."""

from __future__ import annotations

from ...loops.expressions import ONE, known
from ...loops.statements import Product
from .values import SUFFIXES, TYPES, Values

_MOST_UNROLLED_TERMS = 4


class ProductPrinter:
    """`tags` gives the metadata for accesses to the result and to each factor."""

    def __init__(self, values: Values, product: Product, tags: list[str]) -> None:
        self.values, self.product, self.tags = values, product, tags
        dtype = product.writes[0].element
        self.item, self.align = TYPES[dtype], f"align {dtype.itemsize}"
        self.row = f"<{product.columns} x {self.item}>"
        self.multiply_add = f"llvm.fmuladd.v{product.columns}{SUFFIXES[dtype]}"
        self.args = list(map(values, product.args))

    def print(self) -> None:
        product, values = self.product, self.values
        totals, terms = ["zeroinitializer"] * product.rows, known(product.args[-1])
        if terms is not None and terms <= _MOST_UNROLLED_TERMS:
            for k in range(terms):
                totals = self._with_term(totals, str(k))
        else:
            totals = self._looped(self.args[-1])
        for i, total in enumerate(totals):
            place = self._element(self.args[0], (str(i), self.args[1]))
            values.do(f"store {self.row} {total}, ptr {place}, {self.align}{self.tags[0]}")

    def _looped(self, terms: str) -> list[str]:
        values = self.values
        before, head, body, after = (values.fresh("b") for _ in range(4))
        values.lines += [f"  br label %{before}", f"{before}:", f"  br label %{head}", f"{head}:"]
        k, *totals = names = [values.fresh("%v") for _ in range(1 + self.product.rows)]
        start = len(values.lines)
        values.do(f"br i1 {values.emit(f'icmp slt i64 {k}, {terms}')}, label %{body}, label %{after}")
        values.lines.append(f"{body}:")
        following = [values.emit(f"add nsw i64 {k}, 1"), *self._with_term(totals, k)]
        values.lines += [f"  br label %{head}", f"{after}:"]
        kinds = ["i64", *[self.row] * len(totals)]
        values.lines[start:start] = [
            f"  {name} = phi {kind} [zeroinitializer, %{before}], [{later}, %{body}]"
            for name, kind, later in zip(names, kinds, following)
        ]
        return totals

    def _element(self, start: str, *moves: tuple[str, str]) -> str:
        for index, stride in moves:
            offset = self.values.emit(f"mul i64 {index}, {stride}")
            start = self.values.emit(f"getelementptr {self.item}, ptr {start}, i64 {offset}")
        return start

    def _load(self, kind: str, factor: int, row: str, column: str) -> str:
        start, down, along = self.args[3 * factor - 1 : 3 * factor + 2]
        place = self._element(start, (row, down), (column, along))
        return self.values.emit(f"load {kind}, ptr {place}, {self.align}{self.tags[factor]}")

    def _vector(self, items: list[str]) -> str:
        vector = "poison"
        for j, item in enumerate(items):
            vector = self.values.emit(f"insertelement {self.row} {vector}, {self.item} {item}, i32 {j}")
        return vector

    def _with_term(self, totals: list[str], k: str) -> list[str]:
        row, columns = self.row, self.product.columns
        if self.product.args[7] is ONE:
            right = self._load(row, 2, k, "0")
        else:
            right = self._vector([self._load(self.item, 2, k, str(j)) for j in range(columns)])
        following = []
        for i, total in enumerate(totals):
            first = self._vector([self._load(self.item, 1, str(i), k)])
            left = self.values.emit(f"shufflevector {row} {first}, {row} poison, <{columns} x i32> zeroinitializer")
            following.append(self.values.call(row, self.multiply_add, (row, left), (row, right), (row, total)))
        return following
