"""Differentiating code whose types and callees are known only as it runs.

A function is rewritten so that each call, operator and subscript goes through an `Interpreter`. The values stay the
user's own objects. A derivative is attached to the identity of a number or to the memory of an array, so code that
only moves references about (containers, attributes, closures, generators, exceptions) needs no rule at all.
"""
