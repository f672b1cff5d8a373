"""Optimisers that update a dict of arrays in place, with PyTorch's formulas and defaults."""

from .decay import L1Decay, L2Decay
from .optimizers import SGD, Adam, AdamW, Momentum, Optimizer

__all__ = ["SGD", "Adam", "AdamW", "L1Decay", "L2Decay", "Momentum", "Optimizer"]
