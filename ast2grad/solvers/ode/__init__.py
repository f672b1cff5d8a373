"""Ordinary differential equations: `solve_ivp` and `odeint`."""
