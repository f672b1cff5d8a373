"""Importing this registers the rules for `scipy.integrate`."""

from . import integrals  # noqa: F401
from .ode import odeint, solve_ivp  # noqa: F401
