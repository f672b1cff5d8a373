"""Which entries of a Jacobian or Hessian may be other than zero, and how to get them all from a few directions."""
