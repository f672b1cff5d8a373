"""Calling a kernel from Python, and starting again in NumPy when it gives up."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...analysis import effects
from ...ir.nodes import Function, is_list, ndim
from ...ir.types import Holder
from ...optimize import Settings
from ..module import Module
from .loading import load
from .memory import Buffer, Items, Stack, free, window
from .signals import Assumption, GiveUp, Retry
from .translate import Layout, Translation, translate
from .values import FLOATING, SHARED_SLOT, STACK_SLOT, TAGS, Unsupported, classes, known_units, storage


class Counts:
    """How many calls of kernels finished, and how many calls were made again in NumPy."""

    finished = 0
    abandoned = 0


def numpy_version(function: Function) -> Callable[[], Callable[..., Any]]:
    return functools.cache(lambda: Module([function]).functions[0])


class Restartable:
    """Calls `attempt`. If that gives up, puts back what it wrote to its arguments and calls the NumPy version.

    So whatever is unusual, from an IndexError to an integer of 100 bits, is handled by Python itself.
    """

    def __init__(self, attempt: Any, plain: Callable[[], Any], written: Callable[..., Sequence[Any]]) -> None:
        self.attempt, self.plain, self.written = attempt, plain, written
        self.__name__ = attempt.__name__

    def __call__(self, *args: Any) -> Any:
        if "raise" in np.geterr().values():  # Kernels do not look at the floating-point flags.
            return self.plain()(*args)
        originals = [(each, each.copy()) for each in self.written(args) if hasattr(each, "copy")]
        while True:
            try:
                return self.attempt(*args)
            except GiveUp as signal:
                is_final = not isinstance(signal, Retry)
            for each, original in originals:
                if isinstance(each, Stack):
                    each.restore(original)
                elif isinstance(each, list):
                    each[:] = original
                elif isinstance(each, np.ndarray) and each.flags.writeable:
                    each[...] = original
            if is_final:
                Counts.abandoned += 1
                return self.plain()(*args)


class Kernel:
    """A function in SSA that runs as machine code, translated for each layout of its arrays that it meets."""

    def __init__(self, function: Function) -> None:
        self.function, self.__name__ = function, function.name
        self.assumed = frozenset(Assumption)
        params = function.body.params
        self._usual_layouts = tuple(Layout(ndim(param), known_units(param)) for param in params if ndim(param))
        self.usual = translate(function, self._usual_layouts, self.assumed)
        self._variants: dict[Any, tuple[Translation, Any] | None] = {}
        self._last_call: tuple[Any, list[tuple[int, int]]] = None, []
        self._arrays = [k for k, param in enumerate(params) if ndim(param)]
        self._lists = {k: Items(param.type) for k, param in enumerate(params) if is_list(param)}
        self._readers = [None if is_list(param) else _reader(param.type) for param in params]
        self._builders = [_builder(value.type) for value in function.body.yields[0]]
        ops = list(function.body.walk())
        self._appended = [
            k for k in self._lists if all(op.target is list.append for op in ops if params[k] in op.operands())
        ]
        self._changed = [k for k in self._lists if any(effects.written(op) is params[k] for op in ops)]

    def written(self, args: Sequence[Any]) -> list[Any]:
        """Lists are changed only once the kernel has finished."""
        popped = [args[k] for k in self._lists if k not in self._appended and isinstance(args[k], Stack)]
        shared = {key: owner for stack in popped for key, owner in stack.owners.items()}
        return [*(args[k] for k in self.usual.written), *shared.values()]

    def _variant(self, layouts: tuple[Layout, ...], assumed: frozenset[Assumption]) -> tuple[Translation, Any]:
        if (layouts, assumed) not in self._variants:
            variant = None
            try:
                is_usual = assumed == frozenset(Assumption) and layouts == self._usual_layouts
                translation = self.usual if is_usual else translate(self.function, layouts, assumed)
                variant = translation, load(self.__name__, translation.text)
            except Exception as error:
                if Settings.verifying and not isinstance(error, (Unsupported, SyntaxError)):
                    raise
            self._variants[layouts, assumed] = variant
        if (variant := self._variants[layouts, assumed]) is None:
            raise GiveUp
        return variant

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        flat: list[Any] = []
        layouts = tuple(filter(None, [read and read(arg, flat) for read, arg in zip(self._readers, args)]))
        assumed = self.assumed
        for k in self.usual.written:
            if not args[k].flags.writeable or (0 in args[k].strides and args[k].size and not args[k].flags.forc):
                raise GiveUp
            if any(np.may_share_memory(args[k], args[other]) for other in self._arrays if other != k):
                assumed -= {Assumption.SEPARATE}
        translation, machine_code = self._variant(layouts, assumed)
        frame: Any = (ctypes.c_int64 * translation.words)()
        stacks = {k: self._stack(k, args[k]) for k in self._lists}
        sizes = [arg.shape if type(arg) is np.ndarray else type(arg) is int and arg for arg in args] if stacks else None
        last_sizes, last_tops = self._last_call
        for k, top in last_tops if sizes == last_sizes else ():  # Growing a stack means copying it.
            if top and not stacks[k].buffer.capacity:
                stacks[k].buffer.resize(top)
        for k, word in translation.stacks.items():
            frame[word : word + 3] = stacks[k].buffer.address, stacks[k].buffer.capacity, stacks[k].top
        try:
            outcome = iter(machine_code(ctypes.addressof(frame), *flat, *translation.loops))
            roots: dict[int, Any] = {}
            results = tuple([build(outcome, args, frame, roots) for build in self._builders])
            for k, slot, dtype in translation.owners:
                if slot < 0 or frame[slot + 1]:
                    owner = args[-1 - slot] if slot < 0 else _adopted(frame, slot, dtype, roots)[0]
                    stacks[k].owners[id(owner)] = owner
        except Retry as signal:
            self.assumed -= {signal.assumption}
            raise
        finally:
            for k, word in translation.stacks.items():
                stacks[k].buffer.address, stacks[k].buffer.capacity = frame[word : word + 2]
            for address in filter(None, map(frame.__getitem__, translation.buffers)):
                free(address)
        for k in self._changed:
            stacks[k].top = frame[translation.stacks[k] + 2]
            if stacks[k] is not args[k]:
                args[k][len(args[k]) if k in self._appended else 0 :] = stacks[k].tolist()
        self._last_call = sizes, [(k, stacks[k].top) for k in self._appended]
        Counts.finished += 1
        return results

    def _stack(self, k: int, items: Any) -> Stack:
        stack = items if isinstance(items, Stack) else Stack(self._lists[k])
        if stack is not items and k not in self._appended:
            stack.extend(items)
        if stack.overflow:
            raise GiveUp
        return stack


class Chain:
    """A kernel without a loop of the user's. On small arrays NumPy is as quick, and needs no compiling."""

    smallest = 20_000

    def __init__(self, kernel: Kernel) -> None:
        self.__name__, self.plain = kernel.__name__, numpy_version(kernel.function)
        self.native = Restartable(kernel, self.plain, kernel.written)

    def __call__(self, *args: Any) -> Any:
        for arg in args:
            if type(arg) is np.ndarray and arg.size >= self.smallest:
                return self.native(*args)
        return self.plain()(*args)


def _reader(kind: Any) -> Callable[[Any, list[Any]], Layout | None]:
    """What adds an argument to the kernel's flat ones. It trusts no inferred type, since kernels use bare pointers."""
    tags, rank, dtype = {cls: tag for tag, cls in classes(kind).items()}, kind.ndim, kind.dtype
    convert, dense = type(storage(kind).type(0).item()), Layout(rank)
    limit = 2**63 if convert is int else 2**53

    def number(x: Any, flat: list[Any]) -> None:
        x = x[()] if type(x) is np.ndarray and not x.ndim else x
        if type(x) not in tags or (not TAGS[type(x)] & FLOATING and abs(int(x)) >= limit):
            raise GiveUp
        flat += (convert(x), tags[type(x)]) if len(tags) > 1 else (convert(x),)

    def array(x: Any, flat: list[Any]) -> Layout:
        if type(x) is not np.ndarray or x.ndim != rank or x.dtype != dtype or not (flags := x.flags).aligned:
            raise GiveUp
        flat += (x.ctypes.data, *x.shape)
        layout = dense
        if not flags.c_contiguous:
            layout = Layout(int(x.strides[-1] == x.itemsize))
            flat += [stride // x.itemsize for stride in x.strides[: rank - layout.dense_axes]]
        return layout._replace(units=tuple(k for k, n in enumerate(x.shape) if n == 1)) if 1 in x.shape else layout

    return array if rank else number


def _adopted(frame: Any, slot: int, dtype: Any, roots: dict[int, Any]) -> Any:
    """An array that takes over a buffer from the frame, and its address."""
    if slot not in roots:
        buffer, frame[slot] = Buffer(*frame[slot : slot + 2]), 0
        roots[slot] = window(buffer, buffer.address, dtype, (buffer.capacity // dtype.itemsize,)), buffer.address
    return roots[slot]


def _builder(kind: Any) -> Callable[[Iterator[Any], Any, Any, dict[int, Any]], Any]:
    """What makes a result out of the kernel's flat ones."""
    by_tag, rank, dtype = classes(kind), kind.ndim, kind.dtype
    is_array = all(each.holder is Holder.ARRAY for each in kind.kinds)

    def number(outcome: Iterator[Any], *_: Any) -> Any:
        value = next(outcome)
        value = by_tag[next(outcome)](value) if len(by_tag) > 1 else next(iter(by_tag.values()))(value)
        return np.array(value) if is_array else value

    def array(outcome: Iterator[Any], args: Any, frame: Any, roots: dict[int, Any]) -> Any:
        slot, address, *rest = itertools.islice(outcome, 2 + 2 * rank)
        shape, strides = tuple(rest[:rank]), tuple([stride * dtype.itemsize for stride in rest[rank:]])
        if 0 in shape:
            return np.empty(shape, dtype)
        if slot == SHARED_SLOT:
            raise GiveUp
        if slot == STACK_SLOT:
            return window(None, address, dtype, shape, strides).copy()
        if slot < 0:
            base = args[-1 - slot]
            if (base.shape, base.strides, base.ctypes.data) == (shape, strides, address):
                return base
            return window(base, address, dtype, shape, strides, not base.flags.writeable or 0 in strides)
        root, start = _adopted(frame, slot, dtype, roots)
        result = np.ndarray(shape, dtype, root, address - start, strides)
        result.flags.writeable = 0 not in strides
        return result

    return array if rank else number
