"""Finite differences in one variable, and what they say about each entry of its gradient."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..support import trees

_STEPS = (1e-5, 1e-3, 1e-7, 3e-2)  # Rounding spoils the short ones and curvature the long, so any one may agree.
_TOLERANCE, _SINGLE_TOLERANCE = 1e-5, 5e-3
_PROBES = 128  # More entries than this are probed in groups, and a group that disagrees is split again.
_ONE_SIDED = 100  # One-sided differences are less exact, by about this much.


class Finding(NamedTuple):
    excess: float  # The error, in tolerances.
    entries: np.ndarray
    got: float
    want: float
    rounding: float
    sides: tuple[float, float] | None = None  # At a kink, the slope on each side. NaN marks a jump.
    is_fault: bool = True


class Probe:
    """A complex variable has two real entries for each element."""

    def __init__(
        self,
        function: Callable[..., Any],
        weights: object,
        args: tuple[Any, ...],
        path: trees.Path,
        gradient: object,
        out: object,
    ) -> None:
        self.function, self.weights, self.args, self.path = function, weights, args, path
        self.value = at(args, path)
        self.dtype = np.dtype(complex if np.iscomplexobj(self.value) else float)
        self.point, self.gradient = (np.array(x, self.dtype).ravel().view(float) for x in (self.value, gradient))
        floats = [leaf for _, leaf in trees.walk((args, out)) if trees.is_floating(leaf)]
        is_single = any(np.finfo(np.result_type(leaf)).bits < 64 for leaf in floats)
        self.tolerance = _SINGLE_TOLERANCE if is_single else _TOLERANCE
        self.scale = np.max(np.abs(self.gradient[np.isfinite(self.gradient)]), initial=0.0)
        self.rng = np.random.default_rng(0)

    def disagreements(self, entries: np.ndarray | None = None) -> Iterator[Finding]:
        """The entries that central differences do not confirm, the worst first."""
        entries = np.arange(self.point.size) if entries is None else entries
        findings = [self._compare(group) for group in np.array_split(entries, min(entries.size, _PROBES))]
        for finding in sorted((each for each in findings if each.excess > 1), key=lambda each: -each.excess):
            yield from self.disagreements(finding.entries) if finding.entries.size > 1 else [self._at_a_kink(finding)]

    def place(self, finding: Finding) -> str:
        """What follows the argument's name to give the entry."""
        element, part = divmod(int(finding.entries[0]), 2 if self.dtype.kind == "c" else 1)
        index = [int(i) for i in np.unravel_index(element, np.shape(self.value))]
        return trees.subscripts(self.path[1:]) + (str(index) if index else "") + (".imag" if part else "")

    def _compare(self, entries: np.ndarray) -> Finding:
        direction = np.zeros(self.point.size)
        direction[entries] = self.rng.uniform(0.5, 1.5, entries.size) if entries.size > 1 else 1.0
        got, size = float(self.gradient[entries] @ direction[entries]), np.abs(self.point[entries]).max()
        findings = []
        for step in [step * scale for scale in dict.fromkeys([max(size, 1.0), size or 1.0]) for step in _STEPS]:
            a, b, c, d = (self._evaluate(self.point + k * step * direction) for k in (-2, -1, 1, 2))
            with np.errstate(all="ignore"):
                want = float(np.sum(a - d + 8 * (c - b)) / (12 * step))
                rounding = 1e-15 * np.abs(a[a != d]).sum() / _STEPS[0] / max(size, 1.0)
                excess = abs(got - want) / (self._slack(want) + rounding)
            findings.append(Finding(excess if np.isfinite(excess) else np.inf, entries, got, want, rounding))
            if excess <= 1:
                return findings[-1]
        # A long step may cross a kink, or a short one drown in rounding, so the usual one is reported.
        return findings[self.tolerance > _TOLERANCE]._replace(excess=min(each.excess for each in findings))

    def _slack(self, slope: float) -> float:
        return float(self.tolerance * (abs(slope) + 1e-2 * self.scale) + 1e-14)

    def _at_a_kink(self, finding: Finding) -> Finding:
        """Where the slopes on the two sides differ, any gradient between them is right. At a jump, only one side's."""
        left, right = sides = self._one_sided(finding.entries[0], -1), self._one_sided(finding.entries[0], 1)
        slopes = [slope for slope in sides if slope == slope]
        slack = self._loose(*slopes)
        if all(abs(slope - finding.got) <= self._slack(slope) + finding.rounding for slope in sides):
            return finding._replace(is_fault=False)  # Only the curvature jumps, which spoils central differences.
        if not slopes or abs(left - right) <= slack:
            return finding
        return finding._replace(sides=sides, is_fault=not min(slopes) - slack <= finding.got <= max(slopes) + slack)

    def _loose(self, *slopes: float) -> float:
        return min(_ONE_SIDED, 1e-2 / self.tolerance) * self._slack(max(map(abs, slopes), default=0.0))

    def _one_sided(self, entry: int, sign: int) -> float:
        """The slope on one side, or NaN if it does not settle as the step shrinks."""
        direction = np.zeros(self.point.size)
        direction[entry] = sign * max(abs(self.point[entry]), 1.0) * _STEPS[self.tolerance > _TOLERANCE]
        a, b, c, d = (self._evaluate(self.point + k * direction) for k in (0, 1, 2, 4))
        with np.errstate(all="ignore"):
            near = float(np.sum(4 * (b - a) - (c - a)) / (2 * direction[entry]))
            far = float(np.sum(4 * (c - a) - (d - a)) / (4 * direction[entry]))
        return near if abs(near - far) <= self._loose(near) + 1e-9 else np.nan

    def _evaluate(self, point: np.ndarray) -> np.ndarray:
        """The weighted outputs. They are summed only after differencing, so that large ones drown no others."""
        moved = point.view(self.dtype).reshape(np.shape(self.value))
        value = moved if isinstance(self.value, np.ndarray) else moved[()]
        with np.errstate(all="ignore"):
            out = self.function(*_replaced(copy.deepcopy(self.args), self.path, value))
        pairs = [(w, at(out, path)) for path, w in trees.walk(self.weights) if w is not None]
        return np.concatenate([np.zeros(0), *(np.ravel(np.conj(w) * np.asarray(leaf)).real for w, leaf in pairs)])


def at(tree: object, path: trees.Path) -> Any:
    for key in path:
        tree = (trees.variable_children(tree) or {})[key]
    return tree


def _replaced(tree: object, path: trees.Path, value: object) -> Any:
    if not path:
        return value
    if trees.names_its_variables(tree):
        return copy.deepcopy(tree, {id(at(tree, path)): value})
    items = trees.children(tree) or {}
    return trees.with_children(tree, {**items, path[0]: _replaced(items[path[0]], path[1:], value)})
