"""The text of a kernel, built a statement at a time."""

from __future__ import annotations

import ast
import builtins
import contextlib
import keyword
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

# The primitives that may give up or have an effect. A call of one is kept even if nothing uses its value.
_MATTERS = re.compile(r"\bnk\.(?:checked_\w+|index|finite|nonzero|retract|extend|push_array|broadcast|item|invert)\(")
_TOUCHES = re.compile(r"\[|\bnk\.(?:run_loop|\w+_product|invert)\(")
_ASSIGNMENT = re.compile(r"(\w+) = (.*)")
_ARITHMETIC = re.compile(r"(?:nk\.bound|[\w\s(),+*-])+")
_TAKEN = ("np", "nk", "math", "frame", *keyword.kwlist, *vars(builtins))
names_in = re.compile(r"(?<![\w.])[^\W\d]\w*").findall


def is_pure(text: str) -> bool:
    return not _MATTERS.search(text)


def constant(text: str) -> int | None:
    """The integer that `text` spells, if it spells one."""
    return int(text.strip("()")) if re.fullmatch(r"\d+|\(-\d+\)", text) else None


def spelt(number: int) -> str:
    return f"({number})" if number < 0 else str(number)


def product(*factors: str) -> str:
    return "0" if "0" in factors else _folded(factors, " * ", math.prod)


def total(*terms: str) -> str:
    return _folded(terms, " + ", sum)


def _folded(parts: Sequence[str], symbol: str, fold: Callable[[list[int]], int]) -> str:
    kept = [part for part in parts if constant(part) is None]
    known = fold([number for number in map(constant, parts) if number is not None])
    if abs(known) >= 2**63:
        return f"({symbol.join(parts)})"
    kept += [spelt(known)] * (known != fold([]) or not kept)
    return f"({symbol.join(kept)})" if len(kept) > 1 else kept[0]


def moved(text: str, offset: int) -> str:
    if (known := constant(text)) is not None:
        return spelt(known + offset)
    return f"({text} {'+-'[offset < 0]} {abs(offset)})" if offset else text


def packed(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class Code:
    """Each name is assigned once, except those of merged variables and running totals."""

    def __init__(self) -> None:
        self.body: list[Any] = []  # Lines, lists of more, and pairs of a header and its body.
        self.ages: dict[str, int] = dict.fromkeys(_TAKEN, -1)
        self._known: dict[str, str] = {}
        self._counts: dict[str, int] = defaultdict(int)
        self.fixed = {"max", "min", "nk"}  # The names that hold from the start of the kernel to its end.
        self._opening, self._opened = self.gap(), dict[str, str]()

    def name(self, hint: str) -> str:
        # The patterns that read this text know only letters and digits, and an identifier may hold other marks.
        name = hint = hint if hint.isidentifier() and re.fullmatch(r"\w+", hint) else "t"
        while name in self.ages:
            self._counts[hint] += 1
            name = f"{hint}_{self._counts[hint]}"
        self.ages[name] = len(self.ages)
        return name

    def line(self, text: str) -> None:
        self.body.append(text)

    def assign(self, hint: str, text: str) -> str:
        name = self.name(hint)
        self.line(f"{name} = {text}")
        return name

    def let(self, hint: str, text: str) -> str:
        """A name for an expression that reads no memory. The same text gets the same name."""
        if text.isidentifier() or re.fullmatch(r"[\d.]+|\(-[\d.]+\)", text):
            return text
        if self.is_fixed(text):
            if text not in self._opened:
                name = self._opened[text] = self.name(hint)
                self._opening.append(f"{name} = {text}")
                self.fixed.add(name)
                self.ages[name] = 0
            return self._opened[text]
        if text not in self._known:
            self._known[text] = self.assign(hint, text)
        return self._known[text]

    def is_fixed(self, text: str) -> bool:
        """Whether an expression can be worked out from the kernel's arguments alone, and cannot fail."""
        return bool(_ARITHMETIC.fullmatch(text)) and self.fixed.issuperset(names_in(text))

    def once(self, line: str) -> None:
        """Make a check, unless it has been made on the way here."""
        if line not in self._known:
            self._known[line] = ""
            self.line(line)

    def require(self, condition: str) -> None:
        self.once(f"nk.require({condition})")

    def _representative(self, name: str) -> str:
        while f"=={name}" in self._known:
            name = self._known[f"=={name}"]
        return name

    def are_equal(self, a: str, b: str) -> bool:
        return self._representative(a) == self._representative(b)

    def equate(self, a: str, b: str) -> None:
        """Note that two lengths, not known to be equal before, are so from here to the end of the block."""
        self._known[f"=={self._representative(a)}"] = self._representative(b)

    def can_postpone(self, lines: list[Any], results: Sequence[str]) -> bool:
        """Whether `lines` could come last: nothing since has touched an array's elements or used their `results`."""
        for item in reversed(self.body):
            if item is lines:
                return True
            if not isinstance(item, str) or _TOUCHES.search(item) or set(results) & set(names_in(item)):
                return False
        return False

    def move(self, pairs: Sequence[tuple[str, str]]) -> None:
        """Assign all at once."""
        pending = {target: source for target, source in pairs if target != source}
        for target, source in pending.items():
            if pending.keys() & set(names_in(source)) - {target}:
                pending[target] = self.assign(f"next_{target}", source)
        for target, source in pending.items():
            self.line(f"{target} = {source}")

    def gap(self) -> list[Any]:
        """A place for lines that are not known yet."""
        self.body.append(lines := list[Any]())
        return lines

    @contextlib.contextmanager
    def inside(self, lines: list[Any]) -> Iterator[None]:
        body, known = self.body, self._known
        self.body, self._known = lines, dict(known)
        yield
        self.body, self._known = body, known

    def block(self, header: str) -> contextlib.AbstractContextManager[None]:
        self.body.append((header, lines := list[Any]()))
        return self.inside(lines)

    def text(self, header: str) -> str:
        lines = list(flat(self.body, 1))
        sources: dict[str, list[str]] = defaultdict(list)
        pending = []
        for _, line in lines:
            if (found := _ASSIGNMENT.fullmatch(line)) and is_pure(line):
                sources[found[1]] += names_in(found[2])
            else:
                pending += names_in(line)
        while pending:
            pending += sources.pop(pending.pop(), ())
        kept = [(depth, line) for depth, line in lines if line.partition(" = ")[0] not in sources or not is_pure(line)]
        printed = [header]
        for (depth, line), (following, _) in zip(kept, [*kept[1:], (0, "")]):
            if not (line == "else:" and following <= depth):
                printed.append(" " * depth + line + " pass" * (line.endswith(":") and following <= depth))
        return ast.unparse(ast.parse("\n".join(printed))) + "\n"  # Without the needless parentheses.


def flat(items: list[Any], depth: int = 0) -> Iterator[tuple[int, str]]:
    for item in items:
        if isinstance(item, str):
            yield depth, item
        elif isinstance(item, list):
            yield from flat(item, depth)
        else:
            yield depth, f"{item[0]}:"
            yield from flat(item[1], depth + 1)
