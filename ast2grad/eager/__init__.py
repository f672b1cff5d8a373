"""Eager mode: the function runs as ordinary Python, on proxies that hand each operation to the interpreter."""

from .session import fall_back, run_eagerly

__all__ = ["fall_back", "run_eagerly"]
