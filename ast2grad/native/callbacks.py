"""Operations that a kernel has Python make for it, so that one of them does not keep a whole loop in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ..analysis import effects
from ..autodiff.checkpointing import COLLECTIVES
from ..codegen.module import Module
from ..ir.nodes import ARRAY_WRITES, HUSH, RAISE, UNHUSH, Block, Callee, Function, Op, is_generator, is_list
from ..rules.registry import Aliasing
from ..runtime import Checkpoint
from .messages import Scene, Word, crossing
from .signals import GiveUp
from .undoing import Once

ARENA_REQUEST, FIRST_CALLBACK = range(2)  # The numbers of requests.
_CHECKPOINTS = (Checkpoint, Checkpoint.restore)


def can_be_called_back(op: Op) -> bool:
    """Its results come back as copies, so none may be a view or a list."""
    target = op.target
    if target in (HUSH, UNHUSH, RAISE, *COLLECTIVES) or (effects.written(op) and target not in ARRAY_WRITES):
        return False
    if effects.aliasing(op) is not Aliasing.FRESH or any(map(is_list, op.results)):
        return False
    if any(is_list(value) and value.type.is_tape for value in op.operands()):
        return False
    return not _is_routine(op)


def _is_routine(op: Op) -> bool:
    return type(op.target) is Callee or hasattr(op.target, "callee")


def observe_once(function: Function) -> None:
    """See to it that an effect that cannot be taken back, as a draw can, is not repeated when a call starts again."""
    for op in function.body.walk():
        if op.has_effect and op.target not in (*_CHECKPOINTS, HUSH, UNHUSH) and not _is_routine(op):
            if not any(map(is_generator, (*op.operands(), *op.results))):
                op.target = Once(op.target)


class Callback:
    """`target` is the array that it writes to. Its results last until it is made again, unless it `is_kept`."""

    def __init__(self, op: Op, is_kept: bool) -> None:
        self.op, self.target, self._is_kept = op, effects.written(op), is_kept
        self.inputs = list(dict.fromkeys(op.operands()))
        self._arguments = [crossing(value.type) for value in self.inputs]
        self._results = [crossing(value.type) for value in op.results]
        # What it is given lies in the kernel's memory, which an object that it makes must not refer to.
        makes_object = any(not hasattr(value.type, "ndim") for value in op.results)
        self._takes_copies = (op.has_effect or makes_object) and op.target is not Checkpoint

    @functools.cached_property
    def _function(self) -> Callable[..., Sequence[object]]:
        body = Block(self.inputs, [self.op], [tuple(self.op.results)]).clone({})
        function: Callable[..., Sequence[object]] = np.errstate(all="ignore")(
            Module([Function("callback", body)]).functions[0]
        )
        return function

    def __call__(self, given: Sequence[Word], scene: Scene) -> list[Word]:
        rest = iter(given)
        args = [each.decode(rest, scene) for each in self._arguments]
        if self._takes_copies:
            args = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
        try:
            results = self._function(*args)
        except Exception as error:  # NumPy's version will raise it again, from the right place.
            raise GiveUp from error
        if self.op.target is Checkpoint.restore and _overlap(results):
            raise GiveUp
        for old in () if self._is_kept else scene.answers.get(self, ()):
            scene.forget(old)
        scene.answers[self] = results = [_own(result, args) for result in results]
        words: list[Word] = []
        for each, result in zip(self._results, results):
            each.encode(result, words, scene)
        return words


def _own(result: object, args: Sequence[object]) -> object:
    """An array that is dense, and stays as it is while the kernel goes on."""
    if type(result) is not np.ndarray:
        return result
    is_own = result.flags.c_contiguous and not any(
        np.may_share_memory(result, x) for x in args if isinstance(x, np.ndarray)
    )
    return result if is_own else result.copy()


def _overlap(results: Sequence[object]) -> bool:
    arrays = [each for each in results if isinstance(each, np.ndarray)]
    return any(np.may_share_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])
