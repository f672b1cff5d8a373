"""Differentiating SSA."""
