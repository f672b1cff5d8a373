"""From a function in SSA to a procedure of the loop IR, with a module for each family of operations."""

from . import contractions, diagonals, draws, indexing, searching  # noqa: F401  They register their handlers.
from .functions import Layout, Translation, raises, refusal, translate

__all__ = ["Layout", "Translation", "raises", "refusal", "translate"]
