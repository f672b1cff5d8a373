"""The types of random draws. The generator gives them itself, once its parameters are ones that it accepts."""

import inspect
from typing import Any

import numpy as np

from ..errors import NotStatic
from .results import rank_of

# For any other parameter, one will do. A list shows how many axes belong to a single draw.
_ACCEPTED: dict[str, Any] = {
    "low": 0,
    "left": 0,
    "right": 2,
    "p": 0.5,
    "a": 2,
    "pvals": [1.0],
    "alpha": [1.0],
    "colors": [1],
}
_ACCEPTED_FOR_VECTORS: dict[str, Any] = {"mean": [0.0], "cov": [[1.0]]}


def typed_as(name: str, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A value of the type that the generator's method of this name would return."""
    method = getattr(generator, name)
    signature = inspect.signature(method)
    call = signature.bind(*args, **kwargs)
    given = call.arguments
    if given.get("out") is not None:
        raise NotStatic(f"the generator's method {name} writes to an array")
    if name in ("rand", "randn"):
        return method(*[1 for _ in args], **kwargs)
    if "size" not in signature.parameters:
        return method(*args, **kwargs)
    rank = 0
    if name == "choice":
        given.update(a=given["a"] if np.ndim(given["a"]) else 1, p=None)
    else:
        accepted = _ACCEPTED_FOR_VECTORS if name == "multivariate_normal" else _ACCEPTED
        names = list(signature.parameters)
        for parameter in names[: names.index("size")]:
            value = accepted.get(parameter, 1)
            rank = max(rank, np.ndim(given.get(parameter, 0)) - np.ndim(value))
            given[parameter] = value
    if given.get("size") is not None:
        given["size"] = (1,) * rank_of(given["size"])
    elif rank:
        given["size"] = (1,) * rank
    return method(**given)
