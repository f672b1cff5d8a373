"""A network whose `forward` returns the gradient of its output in its input."""

import numpy as np

import ast2grad as ag
from ast2grad import nn


class InputGradient(nn.Module):
    def __init__(self, activation):
        options = {"dtype": float, "rng": np.random.default_rng(0)}
        self.body = nn.Sequential(
            nn.Linear(100, 50, **options),
            nn.BatchNorm1d(50, **options),
            nn.Linear(50, 10, **options),
            nn.BatchNorm1d(10, **options),
        )
        self.activation = activation

    def forward(self, x):
        y = self.activation(self.body(x))
        return ag.gradients(y, x)
