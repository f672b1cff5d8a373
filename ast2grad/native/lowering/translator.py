"""The walk over a function's operations: its parameters, its control flow, and what is called back."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...analysis import effects
from ...errors import NotStatic
from ...ir.nodes import FOR, IF, RAISE, Block, Op, Value, is_list, key_of, ndim
from ...loops.expressions import (
    BOOL,
    DOUBLE,
    INT,
    TRUE,
    ZERO,
    Expr,
    Polynomial,
    Var,
    cast,
    const,
    known,
    parts,
    product,
)
from ...loops.statements import Bind, Buffer, If, While, dense_strides
from ...support.origin import public_name
from ..accumulators import accumulators
from ..signals import Assumption, Unsupported
from ..tags import FLOATING, classes
from .code import Wrong
from .crossing import call_back, received, words_for
from .elementwise import CHAINED, any_ufunc, as_type
from .formulas import nonzero
from .lists import new_list
from .reductions import REDUCTIONS
from .routines import TABLE_WORDS, Routines, callee_of, invoke
from .subscripts import range_length
from .values import Deferred, Handle, Listed, Lowered, Scalar, Stored, known_units
from .variables import Copy, Number, Reference, Variable, shape_in_common
from .writer import HANDLERS, INDEX_BITS, NEW_LISTS, Handler, Loop, Writer, numeric

_MOST_DEFERRED_STEPS = 60
_MOST_REPEATED_STEPS = {0: 4, 1: 2}  # By the number of arrays read that are as large as the result.
_MOST_PARTS = 12  # Of an integer that is kept as a formula.
_MOST_COPIED_ELEMENTS = 36
_MOST_KNOWN = 20_000
_signature = functools.cache(inspect.signature)
_refusals: dict[object, str] = {}


class Layout(NamedTuple):
    """What a kernel knows of an array argument: how many of its last axes are dense, and its lengths.

    A length is a number, or a name that equal ones share, or None. One with a name is 2 or more.
    """

    dense_axes: int
    lengths: tuple[int | str | None, ...]

    @classmethod
    def usual(cls, array: Value) -> Layout:
        return cls(ndim(array), tuple(1 if axis in known_units(array) else None for axis in range(ndim(array))))


def refusal(op: Op) -> str:
    """Why machine code cannot make an operation that has no blocks, if it cannot."""
    if callee_of(op):  # That is found out with the whole kernel.
        return ""
    key = op.target, op.has_effect, key_of((op.args, op.kwargs, op.results), lambda value: value.type)
    if key not in _refusals:
        if len(_refusals) > _MOST_KNOWN:
            _refusals.clear()
        _refusals[key] = _tried(op)
    return _refusals[key]


def _tried(op: Op) -> str:
    body = Block(list(dict.fromkeys(op.operands())), [op], [()])
    try:
        translator = Translator(body, frozenset(Assumption), set())
        translator.parameters(body.params, [Layout(ndim(x), (None,) * ndim(x)) for x in body.params if ndim(x)])
        for result, found in zip(op.results, translator.lowered(op)):
            translator.define(op, result, found)
            if isinstance(found, Deferred):
                translator.copy(found)
    except Unsupported as reason:
        return str(reason)
    except Wrong:
        pass
    return ""


def _handler_for(target: object) -> Handler:
    if handler := HANDLERS.get(target):
        return handler
    return any_ufunc if isinstance(target, np.ufunc) else HANDLERS[public_name(target)]


def raises(block: Block) -> bool:
    return any(op.target is RAISE for op in block.ops)


class Translator(Writer):
    def __init__(self, body: Block, assumed: frozenset[Assumption], strided: set[Value]) -> None:
        super().__init__(body, assumed)
        self.strided = strided
        self.routines = Routines(Buffer("calls", INT, [const(TABLE_WORDS)]))
        self.totals: dict[Value, Number] = {}  # For each value that an accumulator takes.

    def parameters(self, params: Sequence[Value], layouts: Sequence[Layout]) -> list[Var]:
        variables: list[Var] = []
        named: dict[str, Var] = {}
        layout_of = dict(zip(filter(ndim, params), layouts))
        for param in params:
            variables += (words := words_for(param))
            if is_list(param):
                new_list(self, param, words[1:])
            elif ndim(param):
                self.values[param] = self._array_parameter(param, words, layout_of[param], named)
            else:
                self.values[param] = received(param, words)
        return variables

    def _array_parameter(self, param: Value, words: list[Var], layout: Layout, named: dict[str, Var]) -> Stored:
        shape: list[Expr] = []
        for word, length in zip(words[1:], layout.lengths):
            word.least = 2 if isinstance(length, str) else 0
            shape.append(
                word if length is None else const(length) if isinstance(length, int) else named.setdefault(length, word)
            )
        loose = words[1 + len(shape) : len(words) - layout.dense_axes]
        strides = (*loose, *dense_strides(shape[len(loose) :])) if loose else None
        is_alias = Assumption.SEPARATE not in self.assumed
        buffer = Buffer(param.name or "x", numeric(param).dtype, shape, self.group(param), strides, is_alias=is_alias)
        self.code.add(Bind(buffer, words[0]))
        return Stored.of(buffer)

    def block(self, block: Block) -> None:
        for op in block.ops:
            if op.blocks:
                self.settle(op, self.group.written_by([op]))
                (self._if if op.target is IF else self._loop)(op)
            elif op.results and op.results[0] in self.totals:
                self._accumulate(op)
            else:
                for result, found in zip(op.results, self.operation(op)):
                    self.define(op, result, found)
            for value in op.operands():
                if self.users[value][-1:] == [op]:
                    self.deferred.pop(value, None)

    def operation(self, op: Op) -> Sequence[Lowered]:
        if callee := callee_of(op):
            return invoke(self, op, callee, self.routines)
        return call_back(self, op) if refusal(op) else self.lowered(op)

    def lowered(self, op: Op) -> Sequence[Lowered]:
        try:
            handler = _handler_for(op.target)
            _signature(handler).bind(self, op, *op.args, **op.kwargs)
        except (KeyError, TypeError):
            raise Unsupported(getattr(op.target, "value", None) or public_name(op.target)) from None
        if op.layout is not None and op.target not in (np.linalg.slogdet, divmod):
            raise Unsupported(public_name(op.target))
        for result in op.results if op.target not in (*NEW_LISTS, list.pop) else ():
            classes(result.type)
        try:
            found = handler(self, op, *op.args, **op.kwargs)
        except NotStatic as error:
            raise Unsupported(error.reason) from None
        return () if found is None else found if isinstance(found, Sequence) else [found]

    def define(self, op: Op, value: Value, found: Lowered) -> None:
        if isinstance(found, (Listed, Handle)):
            self.values[value] = found
        elif len(getattr(found, "shape", ())) != ndim(value):
            raise Unsupported("a result of another rank than was inferred")
        elif isinstance(found, Scalar):
            expr = as_type(self.code, found, value.type)
            is_formula = expr.dtype == INT and len(parts([expr])) <= _MOST_PARTS and _is_low_in_degree(expr)
            self.values[value] = replace(found, expr=expr if is_formula else self.code.let(value.name or "t", expr))
        elif found.dtype != numeric(value).dtype:
            raise Unsupported("a result of another dtype than was inferred")
        else:
            self.values[value], self.depths[value] = found, self.code.depth
            if isinstance(found, Deferred) and self.users[value]:
                self.deferred[value] = None
                if not self._stays_deferred(op, value, found):
                    self.stored(value)

    def _stays_deferred(self, op: Op, value: Value, array: Deferred) -> bool:
        """With several uses, only if it is quicker to compute each time than to store and load."""
        users = [user for user in self.users[value] if isinstance(user, Op) and user.block is op.block]
        if len(users) < len(self.users[value]):
            return False
        if len(users) == 1:
            return array.cost <= _MOST_DEFERRED_STEPS
        is_fused = all(user.target in CHAINED or user.target in REDUCTIONS or effects.written(user) for user in users)
        is_kept = any(is_list(operand) for user in users for operand in user.operands())
        is_light = array.cost <= _MOST_REPEATED_STEPS.get(len(array.streams), -1)
        return is_fused and is_light and not is_kept

    # Control flow

    def _truth(self, operand: object) -> Expr:
        return cast(self.scalar(operand).expr, BOOL)

    def _if(self, op: Op) -> None:
        code, test = self.code, self._truth(op.args[0])
        if any(map(raises, op.blocks)):
            if all(map(raises, op.blocks)):
                raise Unsupported("code that always raises")
            code.require(~test if raises(op.blocks[0]) else test)
            self.block(arm := op.blocks[raises(op.blocks[0])])
            for result, source in zip(op.results, arm.yields):
                if result not in self.totals:
                    self.define(op, result, self.stored(source) if ndim(source) else self.scalar(source))
            return
        merged = [k for k, result in enumerate(op.results) if result not in self.totals]
        code.add(branch := If(test))
        sources: list[list[Lowered]] = []
        for block, arm in zip(branch.blocks(), op.blocks):
            with code.inside(block):
                self.block(arm)
                sources.append([self.stored(x) if ndim(x) else self.scalar(x) for x in (arm.yields[k] for k in merged)])
        code.blocks[-1].pop()  # The cells go before the branch, but depend on what it gives them.
        variables = [self._merging(op.results[k], given) for k, *given in zip(merged, *sources)]
        code.add(branch)
        for block, given in zip(branch.blocks(), sources):
            with code.inside(block):
                for variable, source in zip(variables, given):
                    variable.assign(source)
        for k, variable in zip(merged, variables):
            self._read(op.results[k], variable)

    def _merging(self, value: Value, sources: Sequence[Lowered]) -> Variable:
        if not (arrays := [source for source in sources if isinstance(source, Stored)]):
            return Number(self, value)
        shape = shape_in_common(self, [array.shape for array in arrays])
        return Reference(self, value, shape, all(map(self.is_dense, arrays)))

    def _read(self, value: Value, variable: Variable) -> None:
        self.values[value], self.depths[value] = variable.read(), self.code.depth

    def _accumulate(self, op: Op) -> None:
        """The user's own terms are added in their order, unless threads share the loop."""
        total, (first, second) = self.totals[op.result], op.args
        term = self.scalar(second if first in self.totals else first)
        expr = cast(term.expr, DOUBLE)
        self.code.store(total.cell, -expr if op.target is operator.sub else expr, "add", commutes=not op.is_users)
        if total.tag:
            self.code.store(total.tag, term.tag | FLOATING, "or", commutes=True)

    def _carrying(self, loop: Op, k: int) -> Variable:
        param, init = loop.carried[k], loop.inits[k]
        if not ndim(param):
            return Number(self, param)
        shape = self.array(init).shape
        is_kept = Assumption.SHAPES in self.assumed and ZERO not in shape
        if is_kept and (known(product(shape)) or np.inf) <= _MOST_COPIED_ELEMENTS and self._may_be_copied(loop, k):
            return Copy(self, self.allocate(shape, numeric(param).dtype, loop.results[k], param.name))
        return Reference(self, param, shape if is_kept else (None,) * len(shape), param not in self.strided)

    def _may_be_copied(self, loop: Op, k: int) -> bool:
        """Whether nobody could tell a carried array from a copy of it."""
        param, body = loop.carried[k], loop.blocks[0]
        if self.group(param) in self.referred:
            return False
        others = [each for each in loop.carried if each is not param and self.group(each) is self.group(param)]
        if others:
            return False
        if not self.is_seen(param):
            return True
        init, last = loop.inits[k], body.yields[k]
        is_own = (
            bool(init.op) and effects.allocates(init.op) and init.block is loop.block and self.users[init] == [loop]
        )
        is_new = last is param or (bool(last.op) and last.block is body and effects.allocates(last.op))
        return is_own and is_new and loop.inits.count(init) == 1

    def _loop(self, op: Op) -> None:
        body, code = op.blocks[0], self.code
        chains = accumulators(op, self.group)
        variables = {k: self._carrying(op, k) for k, param in enumerate(op.carried) if param not in self.totals}
        self._assign(variables, op.inits)
        for k, variable in variables.items():
            if k in chains and isinstance(variable, Number):
                self.totals.update(dict.fromkeys(chains[k], variable))
        carried = {k: variable for k, variable in variables.items() if op.carried[k] not in self.totals}
        loop = Loop(op, code.depth)
        with self._passes(op):
            self.loops.append(loop)
            is_written = self.group.written_by([op]) if len(carried) > 1 else set()
            for k, variable in carried.items():
                self._read(op.carried[k], variable)
                if isinstance(variable, Reference):
                    array = self.stored(op.carried[k])
                    self.assume_apart(array, loop.arrays if self.group(op.carried[k]) in is_written else [])
                    loop.arrays.append(array)
            self.block(body)
            self._assign(carried, body.yields)
            self.loops.pop()
        for k, variable in variables.items():
            self._read(op.results[k], variable)

    def _assign(self, variables: dict[int, Variable], sources: Sequence[object]) -> None:
        """All at once."""
        changed = {k: x for k, x in variables.items() if not isinstance(x, Copy) or self.get(sources[k]) is not x.array}
        for variable, source in [(variable, variable.prepared(sources[k])) for k, variable in changed.items()]:
            variable.assign(source)

    @contextlib.contextmanager
    def _passes(self, op: Op) -> Iterator[None]:
        body, code = op.blocks[0], self.code
        if op.target is not FOR:
            with self._while(op, self._truth(op.args[0]), lambda: TRUE):
                yield
            return
        start, stop, step = map(self.integer, op.header)
        count, index = range_length(start, stop, nonzero(code, step)), body.params[0]
        if op.kwargs:
            start, step = start + (count - 1) * step, -step
        if body.yields[-1] is True:
            with code.loop(count, index.name or "i") as k:
                self.values[index] = Scalar(start + k * step, bits=INDEX_BITS)
                yield
            return
        counter = code.cell("passes", INT, ZERO)
        with self._while(op, count > 0, lambda: done + 1 < count):
            done = code.load(counter, "done", 0)
            code.store(counter, done + 1)
            self.values[index] = Scalar(start + done * step, bits=INDEX_BITS)
            yield

    @contextlib.contextmanager
    def _while(self, op: Op, starts: Expr, has_more: Callable[[], Expr]) -> Iterator[None]:
        going = self.code.cell("going", BOOL, starts)
        self.code.add(loop := While(going.buffer))
        with self.code.inside(loop.body):
            yield
            self.code.store(going, self._truth(op.blocks[0].yields[-1]) & has_more())


def _is_low_in_degree(expr: Expr) -> bool:
    return not isinstance(expr, Polynomial) or all(len(factors) <= 3 for factors in expr.terms)
