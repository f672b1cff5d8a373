"""Importing this registers the rules for `scipy.optimize`."""

from . import finders, minimisers  # noqa: F401
