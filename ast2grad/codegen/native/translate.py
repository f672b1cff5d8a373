"""A function in SSA to the text of a kernel: its parameters, control flow and results."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...analysis import effects
from ...errors import NotStatic
from ...ir.nodes import FOR, IF, RAISE, Block, Function, Op, Value, is_list, ndim
from ...optimize import Settings
from ...support.origin import public_name
from . import contractions, diagonals, indexing  # noqa: F401  They register their handlers.
from .code import constant, is_pure, moved, packed, product
from .elementwise import CHAINED, any_ufunc, as_type
from .lists import Listed, needs_one_shape, require_one_shape
from .memory import Items
from .reductions import REDUCTIONS
from .scalars import make_scalars
from .signals import Assumption
from .values import (
    BOOL,
    FRAME_REGION,
    INT,
    SMALL_BITS,
    Deferred,
    Scalar,
    Stored,
    Unsupported,
    classes,
    known_units,
    storage,
)
from .writer import HANDLERS, NEW_LISTS, Loop, Writer

_LONGEST_EXPRESSION = 100
_MOST_FUSED_READS = 12
_MOST_REPEATED_STEPS = {0: 6, 1: 3}  # By the number of arrays read that are as large as the result.
_COSTLY = re.compile(r"/|%|math\.|np\.(?!float)|nk\.(?!square)")
_STEP, _SUBSCRIPT = re.compile(r" [-+*&|<>=!]+ |square"), re.compile(r"\[[^\]]*\]")
_signature = functools.cache(inspect.signature)


class Layout(NamedTuple):
    """What a kernel knows of an array argument: how many of its last strides are dense, and some of its lengths."""

    dense_axes: int
    lengths: tuple[int | None, ...]


def usual_layout(array: Value) -> Layout:
    return Layout(ndim(array), tuple(1 if axis in known_units(array) else None for axis in range(ndim(array))))


@dataclass
class Translation:
    """The kernel takes the frame, what each argument comes to, the number of threads if it uses them, and `loops`.

    A number comes to its value, and its tag if it may have several. An array comes to its address, lengths and other
    strides. A list is on the frame. Results come back alike, an array as its slot, address, lengths and strides.
    """

    text: str
    kinds: tuple[str, ...]  # Of its parameters.
    results: str  # Their format, for `struct`.
    words: int
    buffers: list[int]
    stacks: dict[int, int]
    local_stacks: list[int]
    loops: list[int]
    written: list[int]
    owners: list[tuple[int, int, Any]]  # A list argument, and the slot and dtype of memory that it comes to share.


class _NotDense(Exception):
    """A variable that a loop carries starts out dense, but does not stay so."""


def translate(
    function: Function, layouts: Sequence[Layout], assumed: frozenset[Assumption], is_threaded: bool = False
) -> Translation:
    arrays = [param for param in function.body.params if ndim(param)]
    known = dict(zip(arrays, layouts))
    strided: set[Value] = set()
    while True:
        try:
            return _Translator(function.body, assumed, strided).function(function, known, is_threaded)
        except _NotDense as error:
            strided.update(error.args)


def check(op: Op) -> None:
    """Raise Unsupported unless a kernel can make this one operation."""
    body = Block(list(dict.fromkeys(op.operands())), [op], [tuple(op.results)])
    translator = _Translator(body, frozenset(Assumption), set())
    for k, param in enumerate(body.params):
        translator.parameter(k, param, Layout(ndim(param), (None,) * ndim(param)))
    translator.block(body)


def raises(block: Block) -> bool:
    return any(op.target is RAISE for op in block.ops)


def _is_cheap(array: Deferred, users: Sequence[Any]) -> bool:
    """Whether an array that is used several times is quicker to compute each time than to store and load."""
    text = array.element(["k"] * len(array.shape)).text
    is_fused = all(user.target in CHAINED or user.target in REDUCTIONS or effects.written(user) for user in users)
    is_kept = any(is_list(operand) for user in users for operand in user.operands())
    streams = len({stored.group for stored, is_aligned in array.reads if is_aligned})
    steps = len(_STEP.findall(_SUBSCRIPT.sub("", text)))
    is_light = not _COSTLY.search(text) and steps <= _MOST_REPEATED_STEPS.get(streams, -1)
    return Settings.enabled and is_fused and is_light and not is_kept


class _Translator(Writer):
    def __init__(self, body: Block, assumed: frozenset[Assumption], strided: set[Value]) -> None:
        super().__init__(body, assumed)
        self.strided = strided
        self.parameters: dict[str, str] = {self.code.name("frame_at"): "int64"}
        self.stacks: dict[int, int] = {}

    def function(self, function: Function, layouts: dict[Value, Layout], is_threaded: bool) -> Translation:
        body = function.body
        self.code.line(f"frame = nk.pointer(frame_at, np.int64, {FRAME_REGION})")
        for k, param in enumerate(body.params):
            self.parameter(k, param, layouts.get(param))
        self.block(body)
        results: list[str] = []
        formats = ""
        for value in body.yields[0]:
            if ndim(value):
                array = self.stored(value)
                results += [array.slot, f"nk.address({array.pointer})", *array.shape, *array.strides]
            else:
                number, is_real = self.get(value), storage(value.type).kind == "f"
                formats += "d" * is_real
                results += [f"np.{'float' if is_real else 'int'}64({number.text})"]
                results += [number.tag] * (len(classes(value.type)) > 1)
            formats = formats.ljust(len(results), "q")
        self.code.line(f"return {packed(results)}")
        if Settings.enabled:
            make_scalars(self.code, [loop.lines for loop in self.independent], self.temporaries)
        threads = self._argument("threads") if is_threaded else ""
        shares = [loop.shared_out(self.code, threads) for loop in self.independent if is_threaded]
        parameters = self.parameters | dict.fromkeys(self.ufuncs.values(), "int64")
        header = f"@nk.numba_kernel('{', '.join(parameters.values())},')\ndef {function.name}({', '.join(parameters)}):"
        written = [k for k, param in enumerate(body.params) if param in self.written]
        text, owners = "\n\n".join(filter(None, [*shares, self.code.text(header)])), list(self._owners(body))
        memory = self.words, list(self.buffers), self.stacks, self.local_stacks
        return Translation(text, tuple(parameters.values()), formats, *memory, list(self.ufuncs), written, owners)

    def _owners(self, body: Block) -> Iterator[tuple[int, int, Any]]:
        arrays = self.buffers | {-1 - k: param for k, param in enumerate(body.params) if ndim(param)}
        for items, group in self.shared.items():
            for slot, array in arrays.items() if items not in self.tapes else ():
                if array and self.group(array) is group:
                    yield body.params.index(items), slot, array.type.dtype

    def _argument(self, hint: str, kind: str = "int64") -> str:
        self.parameters[name := self.code.name(hint)] = kind
        self.code.fixed.add(name)
        return name

    def parameter(self, k: int, param: Value, layout: Any) -> None:
        hint = param.name or "x"
        if is_list(param):
            self.stacks[k] = self.take_words(3)
            self.values[param] = Listed(self.code.assign(hint, str(self.stacks[k])), Items(param.type))
            if needs_one_shape(self, param):
                require_one_shape(self, param)
            return
        dtype, tags = storage(param.type), classes(param.type)
        if not ndim(param):
            name = self._argument(hint, "boolean" if dtype == BOOL else dtype.name)
            tag = self._argument(f"{name}_tag") if len(tags) > 1 else str(*tags)
            self.values[param] = Scalar(name, dtype, tag)
            return
        rank, dtype, name = ndim(param), param.type.dtype, self.code.name(hint)
        self.code.line(f"{name} = {self.pointer(self._argument(f'{name}_at'), dtype, self.group(param))}")
        shape = [self._argument(f"{name}_length") for _ in range(rank)]
        shape = [str(known or length) for known, length in zip(layout.lengths, shape)]
        loose = [self._argument(f"{name}_stride") for _ in range(rank - layout.dense_axes)]
        strides = (*loose, *self.dense_strides(shape[len(loose) :]))
        self.values[param] = Stored(dtype, tuple(shape), name, strides, f"({-1 - k})", self.group(param), not loose)

    def block(self, block: Block) -> None:
        for op in block.ops:
            if op.blocks:
                self.settle(op)
                (self._if if op.target is IF else self._loop)(op)
            else:
                self._operation(op)
            for value in op.operands():
                if self.users[value][-1:] == [op]:
                    self.deferred.pop(value, None)

    def _operation(self, op: Op) -> None:
        try:
            handler = HANDLERS.get(op.target, any_ufunc) if isinstance(op.target, np.ufunc) else HANDLERS[op.target]
            _signature(handler).bind(self, op, *op.args, **op.kwargs)
        except (KeyError, TypeError):
            raise Unsupported(getattr(op.target, "value", None) or public_name(op.target)) from None
        if op.has_effect or (op.layout is not None and op.target not in (np.linalg.slogdet, divmod)):
            raise Unsupported(public_name(op.target))
        for result in op.results if op.target not in NEW_LISTS else ():
            classes(result.type)
        try:
            found = handler(self, op, *op.args, **op.kwargs)
        except NotStatic as refusal:
            raise Unsupported(refusal.reason) from None
        if op.target in NEW_LISTS:
            self.values[op.result] = found
        else:
            for result, each in zip(op.results, [found] if op.layout is None else found):
                self._define(op, result, each)

    def _define(self, op: Op, value: Value, found: Any) -> None:
        users = self.users[value]
        has_one_use = len(users) == 1 and isinstance(users[0], Op) and users[0].block is op.block
        if len(getattr(found, "shape", ())) != ndim(value):
            raise Unsupported("a result of another rank than was inferred")
        if isinstance(found, Scalar):
            if found.dtype != storage(value.type):
                found = Scalar(as_type(found, value.type), storage(value.type), found.tag)
            is_nested = has_one_use and not value.name and is_pure(found.text) and len(found.text) < _LONGEST_EXPRESSION
            if not is_nested and found.value is None:
                found = replace(found, text=self.code.let(value.name, found.text))
        elif found.dtype != value.type.dtype:
            raise Unsupported("a result of another dtype than was inferred")
        self.values[value] = found
        if isinstance(found, Deferred) and users:
            self.deferred[value] = None
            is_local = all(isinstance(user, Op) and user.block is op.block for user in users)
            if not ((has_one_use and len(found.reads) <= _MOST_FUSED_READS) or (is_local and _is_cheap(found, users))):
                self.stored(value)

    # Merged variables

    def _variable(self, value: Value, like: Stored | None = None) -> Any:
        """New names for a value that is assigned in several places. It keeps what it can of the layout `like`."""
        name, dtype = self.code.name(value.name), storage(value.type)
        if not ndim(value):
            tags = classes(value.type)
            return Scalar(name, dtype, self.code.name(f"{name}_tag") if len(tags) > 1 else str(*tags))
        shape = tuple(self.code.name(f"{name}_length") for _ in range(ndim(value)))
        strides = tuple(self.code.name(f"{name}_stride") for _ in shape)
        is_dense = value not in self.strided
        if like and Assumption.LENGTHS in self.assumed and "0" not in like.shape:
            shape = like.shape
        if is_dense:
            strides = tuple(product(*shape[k + 1 :]) for k in range(len(shape)))
        return Stored(
            value.type.dtype, shape, name, strides, self.code.name(f"{name}_slot"), self.group(value), is_dense
        )

    def _moves(self, values: Sequence[Value], sources: Sequence[Any], age: int) -> list[tuple[str, str]]:
        """The assignments to merged variables, whose own names are no older than `age`."""
        pairs = []
        for value, source in zip(values, sources):
            target = self.values[value]
            if isinstance(target, Scalar):
                number = self.get(source)
                pairs += [(target.text, as_type(number, value.type))]
                pairs += [(target.tag, number.tag)] * target.tag.isidentifier()
                continue
            array = self.stored(source)
            if array.dtype != target.dtype:
                raise Unsupported("an array whose dtype depends on the path taken")
            if target.is_dense and not array.is_dense:
                raise _NotDense(value)
            pairs += [(target.pointer, array.pointer), (target.slot, array.slot)]
            pairs += [] if target.is_dense else zip(target.strides, array.strides)
            for own, length in zip(target.shape, array.shape):
                if self.code.ages.get(own, -1) >= age:
                    pairs.append((own, length))
                else:
                    self.assume_equal(own, length)
        return pairs

    def _if(self, op: Op) -> None:
        age = len(self.code.ages)
        test = self.scalar(op.args[0]).cast(BOOL)
        if any(map(raises, op.blocks)):
            if all(map(raises, op.blocks)):
                raise Unsupported("code that always raises")
            self.code.line(f"nk.require({'not ' * raises(op.blocks[0])}{test})")
            arm = op.blocks[raises(op.blocks[0])]
            self.block(arm)
            for result, source in zip(op.results, arm.yields):
                self._define(op, result, self.stored(source) if ndim(source) else self.scalar(source))
            return
        self.values.update({result: self._variable(result) for result in op.results})
        for header, arm in zip((f"if {test}", "else"), op.blocks):
            with self.code.block(header):
                self.block(arm)
                self.code.move(self._moves(op.results, arm.yields, age))

    def _loop(self, op: Op) -> None:
        body, code = op.blocks[0], self.code
        header = list(map(self.integer, op.header)) if op.target is FOR else []
        likes = [self.stored(init) if ndim(init) else None for init in op.inits]
        loop = Loop(op, len(code.ages), code.gap())
        for carried, result, like in zip(op.carried, op.results, likes):
            self.values[carried] = self.values[result] = self._variable(carried, like)
        loop.arrays = [self.values[carried] for carried in op.carried if ndim(carried)]
        code.move(self._moves(op.carried, op.inits, loop.age))
        going = "" if header else code.assign("going", self.scalar(op.args[0]).cast(BOOL))
        with code.block(f"while {going}") if going else self._counting(loop, *header):
            self.loops.append(loop)
            self.block(body)
            test = self.scalar(body.yields[-1]).cast(BOOL)
            stop = "" if going or test == "True" else code.assign("stop", f"not {test}")
            code.move(self._moves(op.carried, body.yields, loop.age) + [(going, test)] * bool(going))
            self.loops.pop()
            if stop:
                with code.block(f"if {stop}"):
                    code.line("break")

    def _counting(self, loop: Loop, start: str, stop: str, step: str) -> Any:
        op, code = loop.op, self.code
        index = op.blocks[0].params[0]
        name = code.name(index.name or "i")
        is_certain = constant(step) in (1, -1) and op.blocks[0].yields[-1] is True
        self.values[index] = Scalar(name, INT, bits=SMALL_BITS + 8, counter=(loop, 0) if is_certain else None)
        if constant(step) in (1, -1):
            low, high = (start, stop) if step == "1" else (moved(stop, 1), moved(start, 1))
            loop.start, loop.stop, loop.is_descending = low, high, (step == "1") == bool(op.kwargs)
            loop.index = name if is_certain else ""
            start, stop, step = (moved(high, -1), moved(low, -1), "-1") if loop.is_descending else (low, high, "1")
        else:
            code.require(f"{step} != 0")
            if op.kwargs:
                last = f"{start} + (nk.count({start}, {stop}, {step}) - 1) * {step}"
                start, stop, step = last, f"{start} - {step}", f"-{step}"
        bounds = (start, stop, step) if step != "1" else (start, stop) if start != "0" else (stop,)
        return code.block(f"for {name} in range({', '.join(bounds)})")
