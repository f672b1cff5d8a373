"""Lowering calls to typed SSA.

This is abstract interpretation: numbers and arrays become SSA values, while functions, tuples, strings and the like
are evaluated away. Whatever cannot be is a `NotStatic`, and is then left to the interpreter.

Each module lowers one kind of construct, as functions of the `Lowering` state that they share.
"""

from . import calls, copies, expressions, intrinsics, iterators, questions, statements  # noqa: F401
from .calls import lower_call
from .state import Args, Kwargs, Lowering, Parts

PYTHON = Parts(expressions.evaluate, statements.run, calls.call)

__all__ = ["PYTHON", "Args", "Kwargs", "Lowering", "Parts", "lower_call"]
