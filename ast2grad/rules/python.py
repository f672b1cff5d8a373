"""The built-in functions that do arithmetic."""

from typing import Any

from .registry import composite
from .samples import at, positive, real


@composite(sum, samples=[at(real(3)), at([real(2), real(2)], real())])
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    total = start
    for item in iterable:
        total = total + item
    return total


@composite(complex, samples=[at(real(), real()), at(real())])
def _complex(real: Any = 0.0, imag: Any = 0.0) -> Any:
    return real + 1j * imag


@composite(divmod, samples=[at(real(), positive())])
def _divmod(x: Any, y: Any) -> Any:
    return x // y, x % y
