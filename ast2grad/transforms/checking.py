"""`check_grad`: derivatives against finite differences."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import trees
from ..dynamic.variables import is_variable
from ..errors import Ast2GradError, GradientMismatch
from .base import definition_of
from .options import Argnums, Options, positional
from .reverse import vjp

_STEPS = (1e-5, 1e-3, 1e-7, 3e-2)  # Rounding spoils the short ones and curvature the long, so any one may agree.
_TOLERANCE, _SINGLE_TOLERANCE = 1e-5, 5e-3
_PROBES = 128  # More entries than this are probed in groups, and the worst group is split again.


def check_grad(f: Callable[..., Any], *args: Any, argnums: Argnums = 0, order: int = 1, **options: Any) -> None:
    """Raise `GradientMismatch`, naming the worst entry, if a derivative up to `order` is not what differences give.

    `f` is called many times, on copies of `args`. An output that is not a scalar is summed with random weights.
    """
    if type(order) is not int or order < 1:
        raise Ast2GradError(f"order must be a positive int, not {order!r}")
    chosen, args, _ = positional(f, argnums, args, {})
    options = vars(Options.of(f, options))
    rng, function = np.random.default_rng(0), f
    for reached in range(1, order + 1):
        out = function(*copy.deepcopy(args))
        weights = np.float64(1) if trees.is_number(out) and not np.ndim(out) else trees.mirror(out, _weigher(rng))
        derivative = functools.partial(_pulled_back, function, weights, chosen, options)
        gradients = derivative(*copy.deepcopy(args))
        for i, gradient in zip(chosen, gradients):
            for path, leaf in trees.walk(args[i], split=trees.variable_children):
                if is_variable(path, leaf) and np.size(leaf):
                    probe = _Probe(function, weights, args, i, path, _at(gradient, path), out)
                    if (worst := probe.worst(rng)).excess > 1:
                        raise _mismatch(f, reached, probe, worst)
        function = derivative


def _weigher(rng: np.random.Generator) -> Callable[[trees.Path, Any], Any]:
    def weight(_: trees.Path, leaf: Any) -> Any:
        if not trees.is_floating(leaf):
            return None
        real, imag = rng.uniform(0.5, 1.5, (2, *np.shape(leaf)))
        return real + 1j * imag if np.iscomplexobj(leaf) else real

    return weight


def _pulled_back(function: Any, weights: Any, chosen: tuple[int, ...], options: dict[str, Any], *args: Any) -> Any:
    return vjp(function, *args, argnums=chosen, **options)[1](weights)


def _at(tree: Any, path: trees.Path) -> Any:
    for key in path:
        tree = (trees.variable_children(tree) or {})[key]
    return tree


def _replaced(tree: Any, path: trees.Path, value: Any) -> Any:
    if not path:
        return value
    if trees.names_its_variables(tree):
        return copy.deepcopy(tree, {id(_at(tree, path)): value})
    items = trees.children(tree) or {}
    return trees.with_children(tree, {**items, path[0]: _replaced(items[path[0]], path[1:], value)})


class _Finding(NamedTuple):
    excess: float  # The error, in tolerances.
    entries: np.ndarray
    got: float
    want: float


class _Probe:
    """Differences in one variable. A complex one has two real entries for each element."""

    def __init__(
        self, function: Any, weights: Any, args: tuple[Any, ...], i: int, path: trees.Path, gradient: Any, out: Any
    ) -> None:
        self.function, self.weights, self.args, self.path = function, weights, args, (i, *path)
        self.value = _at(args, self.path)
        self.dtype = np.dtype(complex if np.iscomplexobj(self.value) else float)
        self.point, self.gradient = (np.array(x, self.dtype).ravel().view(float) for x in (self.value, gradient))
        floats = [leaf for _, leaf in trees.walk((args, out)) if trees.is_floating(leaf)]
        is_single = any(np.finfo(np.result_type(leaf)).bits < 64 for leaf in floats)
        self.tolerance = _SINGLE_TOLERANCE if is_single else _TOLERANCE
        self.scale = np.max(np.abs(self.gradient[np.isfinite(self.gradient)]), initial=0.0)

    def worst(self, rng: np.random.Generator) -> _Finding:
        entries = np.arange(self.point.size)
        while True:
            groups = np.array_split(entries, min(entries.size, _PROBES))
            worst = max((self._compare(group, rng) for group in groups), key=lambda finding: finding.excess)
            if worst.entries.size == 1 or worst.excess <= 1:
                return worst
            entries = worst.entries

    def _compare(self, entries: np.ndarray, rng: np.random.Generator) -> _Finding:
        direction = np.zeros(self.point.size)
        direction[entries] = rng.uniform(0.5, 1.5, entries.size) if entries.size > 1 else 1.0
        got, size = float(self.gradient[entries] @ direction[entries]), np.abs(self.point[entries]).max()
        findings = []
        for step in [step * scale for scale in dict.fromkeys([max(size, 1.0), size or 1.0]) for step in _STEPS]:
            a, b, c, d = (self._evaluate(self.point + k * step * direction) for k in (-2, -1, 1, 2))
            with np.errstate(all="ignore"):
                want = float(np.sum(a - d + 8 * (c - b)) / (12 * step))
                rounding = 1e-15 * np.abs(a[a != d]).sum() / _STEPS[0] / max(size, 1.0)
            excess = abs(got - want) / (self.tolerance * (abs(want) + 1e-2 * self.scale) + rounding + 1e-14)
            findings.append(_Finding(excess if np.isfinite(excess) else np.inf, entries, got, want))
            if excess <= 1:
                break
        return min(findings, key=lambda finding: finding.excess)

    def _evaluate(self, point: np.ndarray) -> np.ndarray:
        """The weighted outputs. They are summed only after differencing, so that large ones drown no others."""
        moved = point.view(self.dtype).reshape(np.shape(self.value))
        value = moved if isinstance(self.value, np.ndarray) else moved[()]
        with np.errstate(all="ignore"):
            out = self.function(*_replaced(copy.deepcopy(self.args), self.path, value))
        pairs = [(w, _at(out, path)) for path, w in trees.walk(self.weights) if w is not None]
        return np.concatenate([np.zeros(0), *(np.ravel(np.conj(w) * np.asarray(leaf)).real for w, leaf in pairs)])


def _mismatch(f: Any, order: int, probe: _Probe, worst: _Finding) -> GradientMismatch:
    element, part = divmod(int(worst.entries[0]), 2 if probe.dtype.kind == "c" else 1)
    index = [int(i) for i in np.unravel_index(element, np.shape(probe.value))]
    place = (
        f"argument {probe.path[0]}" + "".join(f"[{key!r}]" for key in probe.path[1:]) + (str(index) if index else "")
    )
    return GradientMismatch(
        f"the derivative of order {order} in {place}{' (imaginary part)' if part else ''} is {worst.got:.8g}, "
        f"but finite differences give {worst.want:.8g}",
        definition_of(f),
        "Check any rule of your own. Differences also disagree at a kink, and through stop_gradient or a hook.",
    )
