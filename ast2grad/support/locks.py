"""Locks that a forked child does not inherit in the hands of a thread that it lacks."""

from __future__ import annotations

import os
import threading


def lock_that_survives_forks() -> threading.RLock:
    """A fork waits until the lock is free. Of two that nest, make the inner one first."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
