"""Derivatives for SciPy. Each module is imported only after the user's code has imported the one it is named for.

Much of SciPy is Python and is followed. These records cover the compiled routines under it, and the most used
entry points, whose argument checks would be slow to follow.
"""
