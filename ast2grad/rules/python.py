"""The built-in functions that do arithmetic, and those of `math` and `cmath` that NumPy has no ufunc for."""

import cmath
import math
from typing import Any

import numpy as np

from ..runtime import over, over_pole, times
from .constants import members
from .registry import Form, composite, define, elementwise, linear
from .samples import at, complex_, positive, real


@composite(sum, samples=[at(real(3)), at([real(2), real(2)], real())])
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    total = start
    for item in iterable:
        total = total + item
    return total


@composite(math.prod, samples=[at(real(3)), at([real(2), real(2)], start=real())])
def _prod(iterable: Any, /, *, start: Any = 1) -> Any:
    product = start
    for item in iterable:
        product = product * item
    return product


linear(
    math.fsum,
    "terms",
    {"terms": lambda terms, dout: [dout for _ in terms]},
    sequence="terms",
    samples=[at(real(3)), at([real(), 1.0, real()])],
)


@composite(*members(math, "sumprod"), samples=[at(real(2), [real(), 2.0])])
def _sumprod(p: Any, q: Any, /) -> Any:
    return sum([x * y for x, y in zip(p, q, strict=True)])


elementwise(
    members(math, "fma"),
    x=lambda y, dout: times(dout, y),
    y=lambda x, dout: times(dout, x),
    z=lambda dout: dout,
    samples=[at(real(), real(), real())],
)


def float_as(x: Any, cls: Any) -> Any:
    """The number in a float, or in an instance of a subclass, as an instance of `cls`."""
    return float.__new__(cls, float.__float__(x))


define(float_as, "x, cls", {"x": lambda dout: dout}, form=Form.ELEMENTWISE, static=False, samples=[at(real(), float)])


@composite(divmod, samples=[at(real(), positive())])
def _divmod(x: Any, y: Any, /) -> Any:
    return x // y, x % y


def _length(*coordinates: Any) -> Any:
    # Scaling by a power of two is exact, and keeps the squares in range.
    exponent = math.frexp(max([abs(x) for x in coordinates]))[1]
    return math.ldexp(math.sqrt(sum([math.ldexp(x, -exponent) ** 2 for x in coordinates])), exponent)


define(
    math.hypot,
    "x, y=0.0, z=0.0",
    {
        "x": lambda x, out, dout: times(dout, over_pole(x, out)),
        "y": lambda y, out, dout: times(dout, over_pole(y, out)),
        "z": lambda z, out, dout: times(dout, over_pole(z, out)),
    },
    form=Form.ELEMENTWISE,
    otherwise=_length,
    samples=[at(*[real()] * count) for count in (1, 2, 3, 4)],
)


@composite(math.dist, samples=[at(real(3), (real(), 1.0, real()))])
def _dist(p: Any, q: Any, /) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return math.hypot(*[p[k] - q[k] for k in range(len(p))])


# Complex numbers

define(
    complex,
    "real=0.0, imag=0.0",
    {"real": lambda dout: dout, "imag": lambda dout: 1j * dout},
    form=Form.ELEMENTWISE,
    samples=[at(real(), real()), at(real()), at(imag=real()), at(complex_(), complex_())],
)
define(
    cmath.log,
    "x, base=None",
    {
        "x": lambda x, base, dout: over(dout, x if base is None else x * cmath.log(base)),
        "base": lambda base, out, dout: -over(times(dout, out), base * cmath.log(base)),
    },
    form=Form.ELEMENTWISE,
    samples=[at(complex_()), at(real(low=-2, high=-1), complex_())],
)
elementwise(
    cmath.rect,
    r=lambda phi, dout: times(dout, cmath.rect(1.0, phi)),
    phi=lambda out, dout: times(dout, 1j * out),
    samples=[at(real(), real())],
)


@composite(cmath.phase, samples=[at(complex_()), at(real())])
def _phase(z: Any, /) -> Any:
    return math.atan2(np.imag(z), np.real(z))


@composite(cmath.polar, samples=[at(complex_())])
def _polar(z: Any, /) -> Any:
    return float(abs(z)), _phase(z)
