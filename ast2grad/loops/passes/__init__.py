"""Passes over the loop IR. Each takes a procedure, changes it in place and keeps its meaning."""

from __future__ import annotations

from collections.abc import Callable

from ...optimize import Settings
from ..statements import Procedure
from ..verify import verify
from .checks import hoist_checks
from .collapse import collapse_nests
from .contraction import contract_arrays
from .dead import remove_dead
from .forwarding import forward_values
from .fusion import fuse_loops
from .gathers import gather_scatters
from .interchange import interchange_loops
from .interrupts import poll_for_signals
from .jamming import jam_rows
from .slots import assign_slots
from .tapes import reserve_tapes
from .totals import keep_totals_in_cells
from .vectors import mark_independent, run_forwards

Pass = Callable[[Procedure], None]

# After these, loops may be shared out between threads.
ARRANGE: tuple[Pass, ...] = (
    forward_values,
    hoist_checks,
    remove_dead,
    reserve_tapes,
    run_forwards,
    interchange_loops,
    fuse_loops,
    contract_arrays,
    forward_values,
    remove_dead,
)
TUNE: tuple[Pass, ...] = (keep_totals_in_cells, gather_scatters, jam_rows, mark_independent, collapse_nests)


def arrange(procedure: Procedure) -> None:
    _run(ARRANGE, procedure)


def finish(procedure: Procedure, first_slot: int) -> int:
    """Make a procedure ready to print. Gives the number of slots that its frame needs."""
    _run((*TUNE, poll_for_signals), procedure)
    count = assign_slots(procedure, first_slot)
    verify(procedure)
    return count


def _run(passes: tuple[Pass, ...], procedure: Procedure) -> None:
    for each in passes:
        each(procedure)
        if Settings.verifying:
            verify(procedure)
