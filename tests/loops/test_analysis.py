"""The prover, the dependence test and the verifier, against enumeration and by hand."""

import itertools
import random

import pytest

from ast2grad.loops.dependence import Effects, carried
from ast2grad.loops.expressions import ADDRESS, DOUBLE, INT, Index, Var, apply, const, known, substituted
from ast2grad.loops.ranges import least
from ast2grad.loops.statements import Bind, Buffer, For, If, Let, Load, Procedure, Store
from ast2grad.loops.verify import Malformed, verify

N = Var("n", INT, least=2)


def value(expr, values):
    return known(substituted(expr, {variable: const(number) for variable, number in values.items()}))


def points(outer, inner):
    for n in range(2, 6):
        for i in range(value(outer.count, {N: n})):
            yield from ({N: n, outer: i, inner: j} for j in range(value(inner.count, {N: n, outer: i})))


def drawn(rng, variables):
    line = sum((each * rng.choice([-1, 0, 0, 1, 1, 2]) for each in variables), const(rng.randint(-2, 2)))
    operator = rng.choice([None] * 5 + ["max", "min", "mod"])
    return apply(operator, line, N + rng.randint(0, 1)) + rng.choice(variables) if operator else line


def nest(rng):
    outer = Index("i", N + rng.randint(-1, 1))
    return outer, Index("j", rng.choice([N, outer, N - outer - 1, const(3)]))


def test_polynomials_have_one_form():
    m = Var("m", INT)
    assert (N + m) * (N - m) is N * N - m * m
    assert N + 1 - N is const(1)


def test_lower_bounds_hold():
    rng, proved = random.Random(0), 0
    for _ in range(400):
        outer, inner = nest(rng)
        expr = drawn(rng, [N, outer, inner])
        assert all(value(expr, point) >= least(expr) for point in points(outer, inner))
        proved += least(expr) >= 0
    assert proved > 50


@pytest.mark.slow
def test_passes_that_are_called_independent_are():
    rng, independent = random.Random(1), 0
    for _ in range(600):
        outer, inner = nest(rng)
        array, item = Buffer("a", DOUBLE, [N, N]), Var("item", DOUBLE)
        written, read = (array[[drawn(rng, [outer]), drawn(rng, [N, outer, inner])]] for _ in range(2))
        loop = For(outer, [For(inner, [Load(item, read), Store(written, item)])])
        if not any(carried(loop, Effects([loop]))):
            independent += 1
            for a, b in itertools.product(points(outer, inner), repeat=2):
                for other in (written, read) if a[N] == b[N] and a[outer] != b[outer] else ():
                    assert [value(at, a) for at in written.subscripts] != [value(at, b) for at in other.subscripts]
    assert independent > 30


def test_the_verifier_finds_scopes_and_types_that_are_wrong():
    address, x, i = Var("at", ADDRESS), Var("x", DOUBLE), Index("i", N)
    array = Buffer("a", DOUBLE, [N])
    verify(Procedure("f", [N, address], [Bind(array, address), For(i, [Load(x, array[[i]])])], []))
    for body in (
        [Load(x, array[[i]])],
        [If(N > 3, [Load(x, array[[N - 1]])]), Store(array[[N - 2]], x)],
        [Store(array[[N - 1]], N)],
        [Load(x, array[[N - 1, N - 1]])],
        [Load(x, array[[N - 1]]), Let(x, x * 2.0)],
        [Load(x, array[[N - 1]]), Let(Var("y", DOUBLE), apply("mul", N, x))],
    ):
        with pytest.raises(Malformed):
            verify(Procedure("f", [N, address], [Bind(array, address), *body], []))
