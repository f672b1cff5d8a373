"""Sharing out loops whose passes are independent. Each becomes a function of a range, which threads call."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import Any, NamedTuple

from .code import Code, constant, flat, names_in, packed

SMALLEST_SHARE = 100_000  # Elements. Starting a thread takes as long as some tens of thousands of them.
_HEADER = re.compile(r"for (\w+) in range\((.*)\)")
_DEFINED = re.compile(r"(?:for )?(\w+) (?:=|in) ")


def thread_count() -> int:
    """Numba's setting. Asking Numba itself would start its own threads, so that is done only once they are running."""
    if os.name != "posix":
        return 1
    if numba := sys.modules.get("numba"):
        with contextlib.suppress(ValueError, AttributeError):
            numba.threading_layer()
            return int(numba.get_num_threads())
    with contextlib.suppress(KeyError, ValueError):
        return int(os.environ["NUMBA_NUM_THREADS"])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Independent(NamedTuple):
    """The first loop among `lines` visits `size` elements, and its passes share nothing but the variables `totals`."""

    lines: list[Any]
    size: str
    totals: tuple[str, ...]

    def shared_out(self, code: Code, threads: str) -> str:
        """The text of the function that a call now stands in for, or nothing if the loop stays as it is."""
        place = next((k for k, item in enumerate(self.lines) if isinstance(item, tuple)), None)
        if place is None or (constant(self.size) or SMALLEST_SHARE) < SMALLEST_SHARE or len(self.totals) > 1:
            return ""
        header, body = self.lines[place]
        lines, loop = [line for _, line in flat(body)], _HEADER.fullmatch(header)
        sums = [f"{total} = nk.accumulate({total}, " for total in self.totals]
        if not loop or not all(any(line.startswith(start) for line in lines) for start in sums):
            return ""
        own = {loop[1], *(found[1] for found in map(_DEFINED.match, lines) if found)}
        used = dict.fromkeys(name for line in lines for name in names_in(line))
        free = [name for name in used if code.ages.get(name, -1) >= 0 and name not in own]
        name, first, last = map(code.name, ("share", "first", "last"))
        total = self.totals[0] if self.totals else code.name("total")
        call = f"nk.share_out({name}, {threads}, {self.size} // {SMALLEST_SHARE}, {loop[2]}, {packed(free)})"
        self.lines[place] = f"{total} += {call}" if self.totals else call
        part = Code()
        part.body = [f"{total} = 0.0", (f"for {loop[1]} in range({first}, {last})", body), f"return {total}"]
        return part.text(f"@nk.share\ndef {name}({', '.join([first, last, *free])}):")
