"""One record per library function, found by object and never by spelling.

A `Primitive` has a derivative per argument. A `Composite` is rewritten as plain NumPy and followed. A `Constant`
has a zero derivative. An `Unsupported` is refused with its reason. A Python function with no record is followed like
the user's own code; a compiled one is refused if a gradient has to pass through it.

The compiler finds the type of a result by making the call on small stand-in values. Where those would not suit it, the
record has `typed_as`, which is called in its place. That gets the constants as they are and stand-ins for the rest, of
which it may read only the rank, dtype and class. It returns any value of the result's type, or raises `NotStatic`.
"""

from __future__ import annotations

import ast
import enum
import functools
import importlib
import sys
import types
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .samples import Sample

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


class Form(enum.Enum):
    """What forward mode may assume about a primitive, so that it needs no rule of its own."""

    ELEMENTWISE = enum.auto()  # Broadcasts its arguments. The same rule maps tangents and cotangents.
    LINEAR = enum.auto()  # Linear in each differentiable argument while the others stand still.
    GENERAL = enum.auto()  # Forward mode uses `tangents`, or else transposes the reverse rule.


class Aliasing(enum.Enum):
    """Whether the result shares memory with the first argument."""

    FRESH = enum.auto()
    VIEW = enum.auto()
    MAYBE = enum.auto()  # Depends on strides or dtype, as for `reshape`.
    OVERLAPPING = enum.auto()  # A view that may show one element in several places.


class Parameters:
    """The arguments that a primitive honours, written as in a `def`. A call with any other is refused."""

    def __init__(self, text: str) -> None:
        self.text = text

    @functools.cached_property
    def _parsed(self) -> tuple[list[str], list[str], dict[str, Any]]:
        spec = ast.parse(f"lambda {self.text}: 0", mode="eval").body.args  # type: ignore[attr-defined]
        positional = [arg.arg for arg in spec.posonlyargs + spec.args]
        named = [arg.arg for arg in spec.kwonlyargs]
        nodes = [*zip(reversed(positional), reversed(spec.defaults)), *zip(named, spec.kw_defaults)]
        return positional, positional + named, {name: ast.literal_eval(node) for name, node in nodes if node}

    @property
    def positional(self) -> list[str]:
        return self._parsed[0]

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """The arguments by name with defaults filled in, or None if the call does not fit."""
        positional, names, defaults = self._parsed
        bound = {**defaults, **dict(zip(positional, args)), **kwargs}
        return bound if len(args) <= len(positional) and bound.keys() == set(names) else None

    def in_order(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """As `bind`, in the order of the parameters."""
        bound = self.bind(args, kwargs)
        return bound and {name: bound[name] for name in self._parsed[1]}

    def replace(
        self, args: Sequence[Any], kwargs: dict[str, Any], changes: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same call with some of its arguments exchanged."""
        return (
            tuple(changes.get(name, arg) for name, arg in zip(self.positional, args)),
            {name: changes.get(name, arg) for name, arg in kwargs.items()},
        )


def reads(rule: Function) -> tuple[str, ...]:
    """The names a rule asks for: any of the primitive's parameters, `out`, and `dout` or `tangent`."""
    return rule.__code__.co_varnames[: rule.__code__.co_argcount]


@dataclass(eq=False)
class Primitive:
    """An operation that never writes to its arguments, with a reverse rule for each differentiable one.

    A rule returns its argument's cotangent, and multiplies `dout` only through `runtime.times` and its kin. It is the
    plain transpose of the derivative, with no conjugate: the callers conjugate complex values around it.
    """

    parameters: Parameters
    derivatives: dict[str, Function]
    form: Form = Form.GENERAL
    tangents: dict[str, Function] = field(default_factory=dict)
    aliasing: Aliasing = Aliasing.FRESH
    sequence: str | None = None  # The parameter that is a sequence of arrays. Its rule returns a list.
    steps: tuple[str, ...] = ()  # Parameters with a zero derivative. Any other without a rule is refused.
    static: bool = True  # False if the result's rank or dtype depends on more than the arguments' ranks and dtypes.
    typed_as: Function | None = None
    fixed: tuple[
        str, ...
    ] = ()  # Parameters whose values decide the result's type, beyond `axis`, `dtype` and the like.
    choices: dict[str, tuple[Any, ...]] = field(default_factory=dict)  # The only values honoured for a parameter.
    otherwise: Function | None = None  # Followed like a composite for a call that does not fit. Else it is refused.
    on_matrices: bool = False  # Its first argument may be a stack of matrices, each of which it takes by itself.
    on_columns: str | None = None  # A parameter that may be a vector, or a matrix whose columns it takes one by one.
    # For sparsity, where the other facts would say too little: which elements of the result depend on which of an
    # argument's, as two arrays of flat positions. Each function names what it reads, as a rule does.
    places: dict[str, Function] = field(default_factory=dict)
    is_attachment: bool = False  # Copies its first argument, and has a user's rule as its derivative.
    samples: Sequence[Sample] = ()
    internal: bool = False  # Takes a library's own objects, so tests reach it through that library and not by samples.

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        """None if the call is for `otherwise`. That also gets any option whose value is known only at run time."""
        bound = self.parameters.bind(args, kwargs)
        if bound is None or any(bound[name] not in allowed for name, allowed in self.choices.items()):
            return None
        return bound


@dataclass(eq=False)
class Composite:
    """A function that is differentiated by following `implementation` in its place."""

    implementation: Function
    writes: bool = False
    samples: Sequence[Sample] = ()
    internal: bool = False  # Takes a library's own objects, so tests reach it through that library and not by samples.
    # Slower than the function, which is therefore called where no derivative is needed. Its results are never views.
    costly: bool = False


@dataclass(eq=False)
class Constant:
    """A function with a zero derivative. It writes to nothing, and its result shares memory with nothing."""

    static: bool = True
    for_complex: Function | None = None  # Followed like a composite if the first argument is complex.
    typed_as: Function | None = None
    takes_objects: bool = False  # Objects from outside may be passed to it, if it is not given Python to call.


@dataclass(eq=False)
class Unsupported:
    reason: str


@dataclass(eq=False)
class Custom:
    """A user's opaque function, with its rule if it has one."""

    bprop: Function | None


Record = Primitive | Composite | Constant | Unsupported | Custom

_records: dict[Any, tuple[Any, Record]] = {}
recorded_ids = _records.keys()  # For a guard, to which `lookup` of a plain function is too slow.
_deferred: dict[str, str] = {}
_version = 0


def _key(function: Any) -> Any:
    # A bound method is a new object each time it is named, and a user's callable need not be hashable.
    if isinstance(function, types.MethodType):
        return id(function.__self__), id(function.__func__)
    if isinstance(function, types.BuiltinMethodType) and not isinstance(function.__self__, types.ModuleType):
        return id(function.__self__), function.__qualname__
    return id(function)


def register(functions: Any, record: Record) -> None:
    for function in functions if isinstance(functions, (tuple, list)) else (functions,):
        _records[_key(function)] = function, record


def register_while_alive(function: Function, record: Record) -> None:
    """For a function that the compiler makes, and drops again."""
    _records[_key(function)] = None, record
    weakref.finalize(function, _records.pop, _key(function))


def customise(function: Function, bprop: Function | None) -> None:
    """Register a user's rule, or with None a user's opaque function."""
    _records[_key(function)] = function, Custom(bprop)
    outdate()


def outdate() -> None:
    global _version
    _version += 1


def version() -> int:
    """A number that changes whenever compiled code goes stale, as when a user registers a rule."""
    return _version


def lookup(function: Any) -> Record | None:
    found = _records.get(_key(function))
    if found is None and not sys.modules.keys().isdisjoint(_deferred):
        for library in [library for library in _deferred if library in sys.modules]:
            _load(library)
            _deferred.pop(library, None)
        found = _records.get(_key(function))
    return found[1] if found else None


def _load(library: str) -> None:
    """Rules name a library's private routines. If a version lacks one, calls with no rule are refused as usual."""
    try:
        importlib.import_module(_deferred[library])
    except (ImportError, AttributeError, KeyError) as error:
        if library in _deferred:
            warnings.warn(f"ast2grad lacks some rules for this version of {library}: {error}", stacklevel=1)


def defer(library: str, rules_module: str) -> None:
    """Import `rules_module` only once the user's code has imported `library`."""
    _deferred[library] = rules_module


def entries() -> Iterator[tuple[Any, Record]]:
    yield from [entry for entry in list(_records.values()) if entry[0] is not None]


def define(functions: Any, parameters: str, derivatives: dict[str, Function], **facts: Any) -> None:
    """Register a primitive, for one function or for several that take the same arguments."""
    register(functions, Primitive(Parameters(parameters), derivatives, **facts))


def linear(functions: Any, parameters: str, derivatives: dict[str, Function], **facts: Any) -> None:
    define(functions, parameters, derivatives, form=Form.LINEAR, **facts)


def elementwise(functions: Any, *, samples: Sequence[Sample], **derivatives: Function) -> None:
    """Register a broadcasting function whose parameters are those given rules, in order."""
    define(functions, ", ".join(derivatives), derivatives, form=Form.ELEMENTWISE, samples=samples)


def composite(
    *functions: Any, samples: Sequence[Sample], writes: bool = False, costly: bool = False
) -> Callable[[F], F]:
    def decorate(implementation: F) -> F:
        register(functions, Composite(implementation, writes, samples, costly=costly))
        return implementation

    return decorate


def followed(*functions: Any, samples: Sequence[Sample], writes: bool = False, costly: bool = False) -> None:
    """Vouch for a library's own Python: it is followed as it stands, and tested like any composite."""
    for function in functions:
        register(function, Composite(getattr(function, "__wrapped__", function), writes, samples, costly=costly))


def without_record(function: Any) -> Any:
    """A twin of a Python function, through which its own composite can have it followed."""
    twin = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def constant(*functions: Any, static: bool = True, typed_as: Function | None = None) -> None:
    register(functions, Constant(static, typed_as=typed_as))


def unsupported(*functions: Any, reason: str) -> None:
    register(functions, Unsupported(reason))
