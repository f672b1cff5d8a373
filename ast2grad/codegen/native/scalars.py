"""An array that only one loop writes and reads, each element on one pass, needs no memory."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from .code import Code, flat, names_in


def make_scalars(code: Code, nests: Iterable[list[Any]], arrays: Collection[str]) -> None:
    """`arrays` names the pointers to new memory for float64. The line that reserves one is then dead."""
    mentions = Counter(name for _, line in flat(code.body) for name in names_in(line))
    for lines in nests:
        while len(loops := [item for item in lines if not isinstance(item, str)]) == 1 and type(loops[0]) is tuple:
            lines = loops[0][1]
        written = [line.partition(" = ")[0] for line in lines] if not loops else []
        for place in written:
            if (array := place.partition("[")[0]) not in arrays:
                continue
            use = re.compile(rf"(?<![\w.]){re.escape(place)}")
            using = [line for line in lines if use.search(line)]
            starts_by_writing = using and using[0].startswith(f"{place} = ") and names_in(using[0]).count(array) == 1
            if starts_by_writing and len(use.findall("\n".join(using))) == mentions[array] - 1:
                name = code.name(f"{array}_item")
                lines[:] = [use.sub(name, line) for line in lines]
