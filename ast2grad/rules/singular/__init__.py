"""Derivatives of smooth functions that pass through a step with none: a root at zero, or repeated eigenvalues.

No rule for the step itself can give these, since they depend on what is done with its result. So the operations that
follow are watched, and a result that is smooth again gets its derivatives from an equivalent expression. That happens
under a test for the singular point, and values are always the user's own. The compiler and the interpreter each supply
an `Engine`.
"""
