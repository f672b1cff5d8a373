"""Batching: code for one item becomes code for many, each of whose values has one more axis, the last.

Subscripts, axes that count from the front and broadcasting then mean what they did, and machine code finds the items
side by side. Vector mode batches the derivatives alone, so its branches, loops and tapes stay as they are.
"""

from . import operations, products  # noqa: F401  They register their rules.
from .batcher import batched
from .maps import with_quick_maps

__all__ = ["batched", "with_quick_maps"]
