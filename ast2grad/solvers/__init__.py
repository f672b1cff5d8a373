"""Solvers as rules. The value is the solver's own, and the derivatives are those of the problem that it solves."""

from ..rules.registry import defer

defer("scipy.integrate", f"{__name__}.integrate")
defer("scipy.optimize", f"{__name__}.optimize")
