"""Derivatives, grouped as NumPy groups its functions. Importing this package registers them."""

from . import (  # noqa: F401
    constants,
    creation,
    elementwise,
    indexing,
    joining,
    nans,
    products,
    python,
    rearranging,
    reductions,
    scans,
    shapes,
    sorting,
    statistics,
    ufunc_methods,
    writes,
)
