"""From a function in SSA to a procedure of the loop IR, with a module for each family of operations."""

from . import contractions, diagonals, draws, indexing, searching  # noqa: F401  They register their handlers.
from .functions import Translation, translate
from .routines import callee_of
from .translator import Layout, raises, refusal

__all__ = ["Layout", "Translation", "callee_of", "raises", "refusal", "translate"]
