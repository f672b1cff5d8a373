"""`SGD`, `Momentum`, `Adam` and `AdamW`."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..nn import state
from ..nn.errors import SettingError
from ..nn.state import Arrays, FilePath
from ..support import trees
from .decay import Decay, L1Decay, L2Decay, non_negative

Params = Mapping[str, np.ndarray]


class Optimizer(abc.ABC):
    """The base of the optimisers, whose `step(grads)` updates the arrays of `params` in place.

    `lr` may be assigned between steps.
    """

    _slots: tuple[str, ...] = ()  # What is kept for each parameter, in an array of its shape.

    def __init__(self, params: Params, lr: float, weight_decay: Decay) -> None:
        self.params, self.lr, self.steps = _checked(params), non_negative("lr", lr), 0
        self.weight_decay = weight_decay if isinstance(weight_decay, (L1Decay, L2Decay)) else L2Decay(weight_decay)
        self._state = {name: [np.zeros_like(p) for _ in self._slots] for name, p in self.params.items()}

    def step(self, grads: Mapping[str, Any]) -> None:
        """Update every parameter in place. `grads` has the keys of `params`, and is not changed."""
        gradients = state.fitted(grads, self.params, f"the gradient dict for {type(self).__name__}")
        self.steps += 1
        for name, parameter in self.params.items():
            gradient = self._decayed(parameter, gradients[name]) if self.weight_decay.coefficient else gradients[name]
            parameter -= self._change(gradient, *self._state[name])

    def _decayed(self, parameter: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return gradient + self.weight_decay.gradient(parameter)

    @abc.abstractmethod
    def _change(self, gradient: np.ndarray, *slots: np.ndarray) -> np.ndarray:
        """What to subtract from a parameter. Updates its slots in place."""

    def _arrays(self) -> Arrays:
        slots = {f"{name}.{slot}": x for name, own in self._state.items() for slot, x in zip(self._slots, own)}
        return {"step": np.array(self.steps, np.int64), "lr": np.array(self.lr, float), **slots}

    def state_dict(self) -> Arrays:
        """A copy of the step count, `lr`, which a schedule changes, and what is kept for each parameter."""
        return {name: array.copy() for name, array in self._arrays().items()}

    def load_state_dict(self, d: Mapping[str, Any]) -> None:
        """If `d` has no `lr`, the present one stays."""
        arrays, what = self._arrays(), f"the state dict for {type(self).__name__}"
        given = state.fitted({"lr": self.lr, **d} if isinstance(d, Mapping) else d, arrays, what)
        lr = non_negative("lr", float(given["lr"]))
        state.assign(arrays, given, what)
        self.steps, self.lr = int(arrays["step"]), lr

    def save(self, path: FilePath) -> None:
        """Write the step count, `lr` and averages to a safetensors file."""
        state.write(path, self._arrays())

    def load(self, path: FilePath) -> None:
        """Read what `save` wrote."""
        self.load_state_dict(state.read(path))


class SGD(Optimizer):
    """Gradient descent: each step subtracts `lr` times the gradient."""

    def __init__(self, params: Params, lr: float = 1e-3, *, weight_decay: Decay = 0.0) -> None:
        super().__init__(params, lr, weight_decay)

    def _change(self, gradient: np.ndarray, *slots: np.ndarray) -> np.ndarray:
        return self.lr * gradient


class Momentum(Optimizer):
    """Gradient descent along a velocity, which keeps `momentum` of itself at each step."""

    _slots = ("momentum_buffer",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.9,
        *,
        nesterov: bool = False,
        weight_decay: Decay = 0.0,
    ) -> None:
        super().__init__(params, lr, weight_decay)
        self.momentum, self.nesterov = non_negative("momentum", momentum), nesterov

    def _change(self, gradient: np.ndarray, *slots: np.ndarray) -> np.ndarray:
        (velocity,) = slots
        velocity *= self.momentum
        velocity += gradient
        return self.lr * (gradient + self.momentum * velocity if self.nesterov else velocity)


class Adam(Optimizer):
    """Steps along a running average of the gradient, divided by the root of that of its square."""

    _slots = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: Decay = 0.0,
    ) -> None:
        super().__init__(params, lr, weight_decay)
        self.betas, self.eps = tuple(non_negative("each beta", beta) for beta in betas), non_negative("eps", eps)
        if len(self.betas) != 2 or max(self.betas) >= 1:
            raise SettingError(f"betas must be two numbers less than 1, not {betas!r}")

    def _change(self, gradient: np.ndarray, *slots: np.ndarray) -> np.ndarray:
        mean, square = slots
        if np.iscomplexobj(mean):  # The two parts are stepped as parameters of their own.
            real = self._change(np.real(gradient), mean.real, square.real)
            return real + 1j * self._change(np.imag(gradient), mean.imag, square.imag)
        first, second = self.betas
        mean *= first
        mean += (1 - first) * gradient
        square *= second
        square += (1 - second) * gradient * gradient
        # The corrections for starting at zero go on the scalars, which saves two passes over the arrays.
        correction = (1 - second**self.steps) ** 0.5
        return mean * (self.lr * correction / (1 - first**self.steps)) / (np.sqrt(square) + self.eps * correction)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, and stays out of the averages."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: Decay = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def _decayed(self, parameter: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        parameter -= self.lr * self.weight_decay.gradient(parameter)
        return gradient


def _checked(params: object) -> Arrays:
    if not isinstance(params, Mapping) or not params:
        got = "an empty one" if isinstance(params, Mapping) else f"a {type(params).__name__}"
        raise SettingError(f"params must be a dict from names to arrays, such as net.parameters(), not {got}")
    names: dict[int, str] = {}
    for name, array in params.items():
        if not isinstance(array, np.ndarray) or not trees.is_floating(array) or not array.flags.writeable:
            raise SettingError(f"params[{name!r}] must be a writable floating array, since it is updated in place")
        if (first := names.setdefault(id(array), name)) != name:
            raise SettingError(f"params[{first!r}] and params[{name!r}] are one array, which would be stepped twice")
    return dict(params)
