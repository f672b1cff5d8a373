"""Calling a kernel from Python, and starting again in NumPy when it gives up."""

from __future__ import annotations

import ctypes
import functools
import itertools
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...analysis import effects
from ...errors import PerformanceWarning, Position
from ...ir import inference
from ...ir.nodes import Function, is_list, ndim
from ...ir.types import Holder
from ...optimize import Settings
from ...support.origin import is_own_file
from ...support.subscripts import overlaps_itself
from ..module import Module
from .loading import load
from .memory import Buffer, Items, Stack, address_of, free, reallocate, window
from .signals import Assumption, GiveUp, Retry, signal_for
from .threads import SMALLEST_SHARE, thread_count
from .translate import Layout, Translation, translate, usual_layout
from .values import FLOATING, SHARED_SLOT, STACK_SLOT, TAGS, classes, require_expected, storage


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


class _Lengths:
    """Short lengths are compiled in as constants. Those that then change are left out, and after that all of them."""

    longest = 32

    def __init__(self) -> None:
        self._fixed: list[list[int | None]] | None = None
        self._has_changed = False

    def known(self, shapes: Sequence[tuple[int, ...]]) -> list[tuple[int | None, ...]]:
        longest = self.longest if Settings.enabled else 1
        fixed = self._fixed or [[n if 1 < n <= longest else None for n in shape] for shape in shapes]
        kept = [[n if n == m else None for n, m in zip(own, shape)] for own, shape in zip(fixed, shapes)]
        if kept != fixed:
            kept = [[None] * len(shape) for shape in shapes] if self._has_changed else kept
            self._has_changed = True
        self._fixed = kept
        return [tuple(1 if m == 1 else n for n, m in zip(own, shape)) for own, shape in zip(kept, shapes)]


class _Variant:
    """One translation as machine code. Its results follow its frame, and then comes a word for Numba's exceptions."""

    def __init__(self, name: str, translation: Translation) -> None:
        self.translation, self.machine_code = translation, load(name, translation.text, translation.kinds)
        self.new_frame = ctypes.c_int64 * (translation.words + len(translation.results) + 1)
        self.results = struct.Struct(translation.results)

    def __call__(self, frame: Any, flat: list[Any]) -> tuple[Any, ...]:
        start, offset = ctypes.addressof(frame), 8 * self.translation.words
        results = start + offset
        try:
            status = self.machine_code(results, results + self.results.size, start, *flat, *self.translation.loops)
        except SystemError:  # A ufunc's loop has set an exception, as SciPy's do when told to.
            raise GiveUp from None
        if status:
            raise signal_for(status)
        return self.results.unpack_from(frame, offset)


class Kernel:
    """A function in SSA that runs as machine code, translated for each layout of its arrays that it meets."""

    def __init__(self, function: Function) -> None:
        self.function, self.__name__ = function, function.name
        self.assumed = frozenset(Assumption)
        params = function.body.params
        self._usual_key = tuple(usual_layout(param) for param in params if ndim(param)), self.assumed, False
        self.usual = translate(function, *self._usual_key)
        self._failure, self._has_warned = "", False
        self._lengths = _Lengths()
        self._variants: dict[Any, _Variant | None] = {}
        self._last_choice: tuple[Any, Any] = None, None
        self._last_call: tuple[Any, list[tuple[int, int]]] = None, []  # What it was like, and its stacks' sizes.
        self._arrays = [k for k, param in enumerate(params) if ndim(param)]
        self._integers = [k for k, param in enumerate(params) if inference.is_index(param)]
        self._lists = {k: Items(param.type) for k, param in enumerate(params) if is_list(param)}
        self._readers = [(k, _reader(param.type)) for k, param in enumerate(params) if not is_list(param)]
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

    def _variant(self, arrays: list[Any], assumed: frozenset[Assumption], is_threaded: bool) -> _Variant | None:
        lengths = self._lengths.known([shape for _, shape in arrays])
        layouts = tuple(Layout(dense_axes, known) for (dense_axes, _), known in zip(arrays, lengths))
        if (key := (layouts, assumed, is_threaded)) not in self._variants:
            self._variants[key] = self._compiled(key)
            if self._variants[key] is None:
                self._warn()
        return self._variants[key]

    def _compiled(self, key: Any) -> _Variant | None:
        try:
            return _Variant(self.__name__, self.usual if key == self._usual_key else translate(self.function, *key))
        except Exception as error:
            require_expected(error)
            first_line = str(error).strip().partition("\n")[0]
            self._failure = f"a kernel that failed to compile ({type(error).__name__}: {first_line})"
            return None

    def _warn(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            place = self.position or Position("<ast2grad>", "", 0)
            message = (
                f"this runs in NumPy instead of machine code, because of {self._failure}. The result is the same. "
                'Check the installation of Numba, or use backend="numpy".'
            )
            warnings.warn_explicit(message, PerformanceWarning, place.filename, place.line)

    @property
    def position(self) -> Position | None:
        """The user's first loop in this kernel, or else their first line."""
        ops = sorted(self.function.body.walk(), key=lambda op: not op.is_loop)
        places = [each for op in ops if op.position for each in op.position.chain()]
        return next((each for each in places if not is_own_file(each.filename)), None)

    def failure(self) -> str:
        """Why this kernel cannot run, if it cannot. One that has not been called is compiled to find out."""
        if not self._variants and not self._failure:
            self._compiled(self._usual_key)
        return self._failure

    def _assumed_for(self, args: Sequence[Any]) -> frozenset[Assumption]:
        assumed = self.assumed
        for k in self.usual.written:
            if not args[k].flags.writeable or overlaps_itself(args[k]):
                raise GiveUp
            if any(np.may_share_memory(args[k], args[other]) for other in self._arrays if other != k):
                assumed -= {Assumption.SEPARATE}
        return assumed

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        flat: list[Any] = []
        arrays = [found for k, read in self._readers if (found := read(args[k], flat))]
        threads = thread_count() if any(args[k].size >= SMALLEST_SHARE for k in self._arrays) else 1
        flat += [threads] * (threads > 1)
        situation = arrays, self._assumed_for(args), threads > 1
        last_situation, variant = self._last_choice
        if situation != last_situation:
            self._last_choice = _, variant = situation, self._variant(*situation)
        if variant is None:
            raise GiveUp
        translation, frame = variant.translation, variant.new_frame()
        stacks = {translation.stacks[k]: self._stack(k, args[k]) for k in self._lists}
        for word, stack in stacks.items():
            frame[word : word + 3] = stack.buffer.address, stack.buffer.capacity, stack.top
        call, (last_call, sizes) = (situation, variant, [int(args[k]) for k in self._integers]), self._last_call
        try:
            for word, size in sizes if call == last_call else ():  # Growing a stack means copying it.
                if size and not frame[word + 1] and (address := reallocate(0, size)):
                    frame[word : word + 2] = address, size
            outcome = iter(variant(frame, flat))
            roots: dict[int, Any] = {}
            results = tuple([build(outcome, args, frame, roots) for build in self._builders])
            for k, slot, dtype in translation.owners:
                if slot < 0 or frame[slot + 1]:
                    owner = args[-1 - slot] if slot < 0 else _adopted(frame, slot, dtype, roots)[0]
                    stacks[translation.stacks[k]].owners[id(owner)] = owner
        except Retry as signal:
            self.assumed -= {signal.assumption}
            raise
        finally:
            for word, stack in stacks.items():
                stack.buffer.address, stack.buffer.capacity = frame[word : word + 2]
            for address in filter(None, map(frame.__getitem__, translation.buffers)):
                free(address)
        sizes = [(word, frame[word + 1]) for word in translation.local_stacks]
        for k in self._changed:
            stack = stacks[word := translation.stacks[k]]
            stack.top = frame[word + 2]
            sizes += [(word, stack.top)] * (k in self._appended)
            if stack is not args[k]:
                args[k][len(args[k]) if k in self._appended else 0 :] = stack.tolist()
        self._last_call = call, sizes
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
        return (self.native if self.pays(args) else self.plain())(*args)

    @classmethod
    def pays(cls, args: Sequence[Any]) -> bool:
        return any(type(arg) is np.ndarray and arg.size >= cls.smallest for arg in args)


def _reader(kind: Any) -> Callable[[Any, list[Any]], Any]:
    """What adds an argument to the kernel's flat ones, and gives an array's number of dense axes and its shape.

    It trusts no inferred type, since kernels use bare pointers.
    """
    tags, rank, dtype = {cls: tag for tag, cls in classes(kind).items()}, kind.ndim, kind.dtype
    convert = type(storage(kind).type(0).item())
    limit = 2**63 if convert is int else 2**53

    def number(x: Any, flat: list[Any]) -> None:
        x = x[()] if type(x) is np.ndarray and not x.ndim else x
        if type(x) not in tags or (not TAGS[type(x)] & FLOATING and abs(int(x)) >= limit):
            raise GiveUp
        flat += (convert(x), tags[type(x)]) if len(tags) > 1 else (convert(x),)

    def array(x: Any, flat: list[Any]) -> tuple[int, tuple[int, ...]]:
        if type(x) is not np.ndarray or x.ndim != rank or x.dtype != dtype or not (flags := x.flags).aligned:
            raise GiveUp
        flat += (address_of(x), *x.shape)
        if flags.c_contiguous:
            return rank, x.shape
        dense_axes = int(x.strides[-1] == x.itemsize)
        flat += [stride // x.itemsize for stride in x.strides[: rank - dense_axes]]
        return dense_axes, x.shape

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
        is_broadcast = any(length > 1 and not stride for length, stride in zip(shape, strides))
        if slot < 0:
            base = args[-1 - slot]
            if (base.shape, base.strides, address_of(base)) == (shape, strides, address):
                return base
            return window(base, address, dtype, shape, strides, not base.flags.writeable or is_broadcast)
        root, start = _adopted(frame, slot, dtype, roots)
        result = np.ndarray(shape, dtype, root, address - start, strides)
        result.flags.writeable = not is_broadcast
        return result

    return array if rank else number
