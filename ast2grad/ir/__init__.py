"""Structured SSA: typed values, operations that own blocks, and the tools to build, print and verify them."""
