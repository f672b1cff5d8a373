"""`check_grad`: derivatives against finite differences."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dynamic.variables import is_variable
from ..errors import Ast2GradError, GradientMismatch, KinkWarning
from ..support import trees
from .base import definition_of
from .differences import Finding, Probe, at
from .options import Argnums, Options, positional
from .reverse import vjp

_MOST_ROWS = 5


def check_grad(f: Callable[..., Any], *args: object, argnums: Argnums = 0, order: int = 1, **options: object) -> None:
    """Raise `GradientMismatch`, naming the worst entry, if a derivative up to `order` is not what differences give.

    At a kink, a gradient between the slopes on the two sides passes, with a `KinkWarning`. `f` is called many times,
    on copies of `args`. An output that is not a scalar is summed with random weights.
    """
    __tracebackhide__ = True  # Has pytest show the caller's line, as for an assertion.
    if type(order) is not int or order < 1:
        raise Ast2GradError(f"order must be a positive int, not {order!r}")
    chosen, args, _ = positional(f, argnums, args, {})
    options = vars(Options.of(f, options))
    rng, function = np.random.default_rng(0), f
    for reached in range(1, order + 1):
        out = function(*copy.deepcopy(args))
        weights = np.float64(1) if trees.is_number(out) and not np.ndim(out) else trees.mirror(out, _weigher(rng))
        derivative = functools.partial(_pulled_back, function, weights, chosen, options)
        faults: list[tuple[Probe, Finding]] = []
        kinks: list[tuple[Probe, Finding]] = []
        for i, gradient in zip(chosen, derivative(*copy.deepcopy(args))):
            for path, leaf in trees.walk(args[i], split=trees.variable_children):
                if is_variable(path, leaf) and np.size(leaf):
                    probe = Probe(function, weights, args, (i, *path), at(gradient, path), out)
                    enough = len(faults) + _MOST_ROWS + 1
                    for finding in probe.disagreements():
                        if finding.is_fault or finding.sides:
                            (faults if finding.is_fault else kinks).append((probe, finding))
                        if len(faults) == enough:
                            break
        if faults:
            raise _mismatch(f, reached, sorted(faults, key=lambda fault: -fault[1].excess))
        if kinks:
            reason = (
                f"the derivative of order {reached} is taken at a kink, and lies within the slopes on its two sides"
            )
            warnings.warn(f"{reason}\n{_table(f, kinks)}", KinkWarning, stacklevel=2)
        function = derivative


def _weigher(rng: np.random.Generator) -> Callable[[trees.Path, Any], Any]:
    def weight(_: trees.Path, leaf: Any) -> object:
        if not trees.is_floating(leaf):
            return None
        real, imag = rng.uniform(0.5, 1.5, (2, *np.shape(leaf)))
        return real + 1j * imag if np.iscomplexobj(leaf) else real

    return weight


def _pulled_back(
    function: Callable[..., Any], weights: object, chosen: tuple[int, ...], options: dict[str, Any], *args: object
) -> Any:
    return vjp(function, *args, argnums=chosen, **options)[1](weights)


def _mismatch(f: Callable[..., Any], order: int, faults: list[tuple[Probe, Finding]]) -> GradientMismatch:
    probe, worst = faults[0]
    if worst.sides:
        advice = "There is a kink here, but it does not explain this: the gradient is beyond the slopes on both sides."
    elif not np.isfinite(worst.want):
        advice = "The function is not finite on both sides of this point, so differences say nothing. Check another."
    else:
        advice = (
            "No kink explains this. Check any rule of your own; stop_gradient and hooks also differ from differences."
        )
    return GradientMismatch(
        f"the derivative of order {order} in argument {probe.path[0]}{probe.place(worst)} is {worst.got:.8g}, "
        f"but finite differences give {worst.want:.8g}",
        definition_of(f),
        f"{_table(f, faults)}\n{advice}",
    )


def _table(f: Callable[..., Any], found: list[tuple[Probe, Finding]]) -> str:
    names: dict[int, str] = {}
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(f).parameters.values()
        names = dict(enumerate(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD))
    rows = [("entry", "value", "gradient", "differences")]
    for probe, finding in found[:_MOST_ROWS]:
        left, right = (f"{slope:.6g}" if slope == slope else "a jump" for slope in finding.sides or (0, 0))
        rows.append(
            (
                names.get(probe.path[0], f"argument {probe.path[0]}") + probe.place(finding),
                f"{probe.point[finding.entries[0]]:.6g}",
                f"{finding.got:.8g}",
                f"{left} on the left, {right} on the right" if finding.sides else f"{finding.want:.8g}",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(found) > _MOST_ROWS:
        lines.append("  and more")
    return "\n".join(lines)
