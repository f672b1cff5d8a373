"""What the ranks must agree on before a call. One that differed would hang, or mix two gradients into one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..support import trees
from ..transforms.base import Transformed
from .arrays import Sharded, Spec, branches, fingerprint
from .channel import Claim, Ranks, channel_of

_SAME_VALUES = (
    "What is not Sharded must be the same on every rank: seed generators and layers alike, or broadcast it.\n"
    "Wrap a rank's own piece in parallel.Sharded."
)
_SAME_COPIES = "Ranks that hold the same piece must hold the same values."


def spelt(name: str, path: trees.Path) -> str:
    """The text of any other key may hold an address, which differs between ranks."""
    return name + "".join(f"[{key!r}]" if isinstance(key, (str, int)) else "[...]" for key in path)


def claims_on_tree(mesh: Ranks, name: str, tree: object) -> list[Claim]:
    """A mesh's rank and a transform's caches may differ."""
    leaves = trees.walk(tree, split=lambda x: None if isinstance(x, (Ranks, Transformed)) else branches(x))
    return claims_on(mesh, [(spelt(name, path), x) for path, x in leaves if isinstance(x, Spec) or trees.is_number(x)])


def claims_on(mesh: Ranks, named: Iterable[tuple[str, Any]]) -> list[Claim]:
    """The shapes come first, since different shapes have different values too."""
    shapes, values = [], []
    for name, x in named if mesh.size > 1 else ():
        topic = f"the value of {name}"
        if isinstance(x, Sharded):
            shapes.append(Claim(name, x._described()))
            if mesh.compare_values and len(peers := x._copies()) > 1 and channel_of(x.mesh) is channel_of(mesh):
                values.append(Claim(topic, fingerprint(x.local), peers, _SAME_COPIES))
        elif isinstance(x, np.ndarray):
            shapes.append(Claim(name, f"shape {x.shape} of {x.dtype}", None, _SAME_VALUES))
            if mesh.compare_values:
                values.append(Claim(topic, fingerprint(x), None, _SAME_VALUES))
        elif isinstance(x, (np.random.Generator, np.random.RandomState)):
            state = repr(x.bit_generator.state if isinstance(x, np.random.Generator) else x.get_state(legacy=False))
            values.append(Claim(f"the state of the random generator {name}", state, None, _SAME_VALUES))
        elif mesh.compare_values or not trees.is_floating(x):
            values.append(Claim(topic, repr(x), None, _SAME_VALUES))
    return shapes + values
