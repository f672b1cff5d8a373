"""The generated functions of an exported module."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..autodiff.batching import with_quick_maps
from ..codegen.emit import emit
from ..compiler.derivatives import definitions_for, runnable
from ..frontend.logs import FromLine
from ..ir.nodes import Function
from . import support
from .spelling import Standalone
from .tidying import tidied


class Definitions:
    """Each method adds to `texts`, and gives the name by which to call what it has defined."""

    def __init__(self, namespace: Standalone) -> None:
        self.namespace = namespace
        self.texts: list[str] = []
        self._callees: set[str] = set()

    def plain(self, function: Function, name: str) -> str:
        return self._define(runnable(with_quick_maps(function, vectorises=True))[0], name)

    def pullback(self, backward: Function, name: str) -> str:
        call = f"({self.namespace.text(support.rewound)}(saved), *cotangents)"
        return self.sweep(backward, name, ["saved", "*cotangents"], call)

    def sweep(self, function: Function, name: str, parameters: list[str], call: str) -> str:
        """A function that tries `function` with plain products first. `call` follows its name to give derivatives."""
        (hasty, lacks_guards), spell = runnable(function, guarded=False), self.namespace.text
        name = self.namespace.fresh(name)
        attempt = self._define(hasty, function.name) + call
        body, place = [f"return {attempt}"], len(self.texts)
        if lacks_guards:
            body = [
                f"gradients = {attempt}",
                f"if {spell(support.any_nan)}(gradients):  # Perhaps from a discarded value, which must count as zero.",
                f"    return {self._define(runnable(function)[0], f'{function.name}_guarded')}{call}",
                "return gradients",
            ]
        self.texts.insert(place, f'@{spell(np.errstate)}(all="ignore")\n' + definition(name, parameters, body))
        return name

    def _define(self, function: Function, name: str) -> str:
        for callee in definitions_for([function]):
            if callee.name not in self._callees:
                self._callees.add(callee.name)
                self._emit(callee)
        function = replace(function.clone(), name=self.namespace.fresh(name))
        for op in function.body.walk():
            if isinstance(op.target, FromLine):  # The user's file is not there for a log record to point at.
                op.target = operator.call
        self._emit(function)
        return function.name

    def _emit(self, function: Function) -> None:
        self.texts.append(tidied(emit(function, self.namespace, commented=function.saved is not None)))


def definition(name: str, parameters: Iterable[str], body: list[str]) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in body)
