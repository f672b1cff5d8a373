"""Derivatives, grouped as NumPy groups its functions. Importing this package registers them."""

from . import constants, creation, elementwise, indexing, products, python, reductions, shapes, writes

__all__ = ["constants", "creation", "elementwise", "indexing", "products", "python", "reductions", "shapes", "writes"]
