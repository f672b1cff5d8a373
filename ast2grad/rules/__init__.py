"""Derivatives, grouped as NumPy groups its functions. Importing this package registers them."""

from . import (  # noqa: F401
    constants,
    creation,
    decompositions,
    einsum,
    elementwise,
    fft,
    indexing,
    iteration,
    joining,
    linalg,
    mapping,
    nans,
    polynomials,
    products,
    python,
    rearranging,
    reductions,
    refusals,
    scans,
    shapes,
    signals,
    sorting,
    special,
    statistics,
    ufunc_methods,
    writes,
)
from .registry import defer
from .singular import watching  # noqa: F401

defer("numpy.random", f"{__name__}.random")
defer("numpy.polynomial", f"{__name__}.polynomial_series")
for _name in "cluster fft interpolate linalg ndimage signal sparse spatial special stats".split():  # noqa: SIM905
    defer(f"scipy.{_name}", f"{__name__}.scipy.{_name}")
defer("scipy.sparse.linalg", f"{__name__}.scipy.sparse_solves")
defer("scipy.sparse.csgraph", f"{__name__}.scipy.graphs")
defer("pandas", f"{__name__}.pandas")
defer("statistics", f"{__name__}.stdlib")
