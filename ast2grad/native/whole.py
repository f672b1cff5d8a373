"""A forward and a backward function as one kernel, so that nothing they share passes through Python."""

from __future__ import annotations

from ..autodiff.taping import joined
from ..ir.nodes import Block, Function, made_by
from ..runtime import Checkpoint
from .fitting import Fitting
from .kernel import Kernel
from .outline import NativeModule, is_worth_a_kernel, lifted
from .reversal import shorten_tapes


def whole_module(forward: Function, backward: Function) -> tuple[NativeModule, Kernel] | None:
    """None unless all of both fits in a kernel, and is worth one. The function raises `GiveUp` where that does."""
    function = joined(forward, backward)
    ops, fitting = function.body.ops, Fitting(function.body, *function.body.yields[0])
    if fitting.depends_on_layout or fitting.results.params:
        return None
    if not is_worth_a_kernel(ops) or not all(map(fitting.fits, ops)):
        return None
    if not (plan := lifted(ops, f"{function.name}_kernel", fitting)):
        return None
    plan.replace_by(plan.kernel)
    return NativeModule([function], {plan.kernel: forward}), plan.kernel


def keeps_checkpoints_of_every_pass(function: Function) -> bool:
    """Whether a kernel would hold the checkpoints of an inner loop for all passes of the loop around it."""
    body = function.body.clone({})
    shorten_tapes(body, is_threaded=False)
    saves = [op for op in body.walk() if op.target is list.append and made_by(op.args[1], Checkpoint)]
    return any(_depth(op.block) - _depth(op.args[0].block) > 1 for op in saves)


def _depth(block: Block) -> int:
    return sum(op.is_loop for op in block.enclosing())
