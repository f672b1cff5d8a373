"""Gradients over MPI ranks: mark how a few operations are split, and each rank gets a program of its own."""

from .arrays import Sharded, Spec, distribute
from .errors import DisagreementError, LayoutError
from .mesh import Mesh
from .plans import Collective, Plan, plan
from .strategies import shard

__all__ = [
    "Collective",
    "DisagreementError",
    "LayoutError",
    "Mesh",
    "Plan",
    "Sharded",
    "Spec",
    "distribute",
    "plan",
    "shard",
]
