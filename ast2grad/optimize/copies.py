"""Copy elision. Differentiation copies wherever in doubt; this removes the copies that nobody could notice."""

import numpy as np

from ..analysis import effects
from ..analysis.aliases import Aliases
from ..ir.nodes import Block, Op, Value, ndim
from ..rules.registry import Aliasing


def elide_copies(body: Block) -> bool:
    changed = False
    while replacements := _elidable(Aliases(body)):
        for value, source in replacements.items():
            source.name = source.name or value.name
            value.block.ops.remove(value.op)  # type: ignore[arg-type]
        body.substitute(dict(replacements))
        changed = True
    return changed


def _elidable(aliases: Aliases) -> dict[Value, Value]:
    """Copies that can go together. Each removal changes two classes, so no class takes part in two that clash."""
    replacements: dict[Value, Value] = {}
    changed: set[Value] = set()
    read: set[Value] = set()
    for op in aliases.start:
        if op.target in (np.ndarray.copy, np.copy) and not op.is_users and len(op.args) == 1 and not op.kwargs:
            copy, source = op.result, op.args[0]
            if not ndim(source) or (group := aliases.class_of(source)) in changed:
                continue
            if aliases.is_transient(copy, source):
                read.add(group)
            elif group not in read and _is_only_use_of_fresh(op, aliases):
                changed.add(group)
            else:
                continue
            replacements[copy] = source
            changed.add(aliases.class_of(copy))
    return replacements


def _is_only_use_of_fresh(copy: Op, aliases: Aliases) -> bool:
    """Whether the source is new memory that is of no more use, so that it can become the copy."""
    source = copy.args[0]
    maker = source.op
    if maker is None or maker.blocks or maker.block is not copy.block or not effects.allocates(maker):
        return False
    if aliases.uses[source][-1] is not copy:  # The usual case, and it spares a walk over all the uses.
        return False
    is_reshaped = any(
        isinstance(use, Op) and effects.aliasing(use) is Aliasing.MAYBE
        for _, use in aliases.uses_through_views(copy.result)
    )
    if is_reshaped or aliases.escapes(source):  # Whether a reshape is a view depends on the copy's layout.
        return False
    uses = (use for _, use in aliases.uses_through_views(source) if use is not copy)
    return all(isinstance(use, Op) and aliases.end[use] < aliases.start[copy] for use in uses)
