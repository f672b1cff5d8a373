"""Calls. One with a record becomes an operation; one to a Python function is inlined."""

from __future__ import annotations

import abc
import contextlib
import operator
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import NotStatic, SourceError, UnsupportedError
from ..ir import inference
from ..ir.builder import ALLOCATORS
from ..ir.nodes import Value, is_list, is_mutable, is_numeric, ndim, type_of, values_in
from ..ir.types import Holder, Opaque
from ..rules import outputs
from ..rules.registry import Composite, Constant, Primitive, Record, lookup
from ..support import trees
from ..support.origin import public_name
from . import composites, copies, intrinsics, limits, observers, questions, sequences  # noqa: F401
from .containers import Containers, describe
from .flow import RESULT, RETURNED, SKIP, STOP
from .scopes import is_generator, local_names
from .source import syntax_tree
from .values import UNSET, Choice, Closure, External, Frame, Generator, Partial, Raises, Recursive, Restart, uncatchable

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_MOST_ACTIVATIONS = 6
_DECIDE_TYPES = frozenset(["axis", "axes", "axis1", "axis2", "source", "destination", "keepdims", "ord", "dtype"])
_left_whole: weakref.WeakSet[Any] = weakref.WeakSet()  # The definitions of helpers that were not inlined twice.


class Calls(Containers, abc.ABC):
    steps_taken = 0
    _large: dict[Any, tuple[Any, ...]]  # Where each large helper has been inlined.
    _depths: dict[Any, int]  # How many branches and loops were around the outermost call of each function.

    @abc.abstractmethod
    def run_body(self, node: Any) -> Any:
        """Lower the body of a function in the current frame, and return its result."""

    def call(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if isinstance(function, Partial):
            return self.call(function.function, (*function.args, *args), {**function.kwargs, **kwargs})
        if isinstance(function, Closure):
            return self._inline(function.node, function.frame.function, function.frame, function.defaults, args, kwargs)
        if isinstance(function, External) and isinstance(function.value, observers.FromLine):
            return observers.call_from(self, function.value, *args, **kwargs)
        if isinstance(function, External):
            return self._call_external(function, args, kwargs)
        if not callable(function):
            raise NotStatic(f"{describe(function)} is called")
        if any(isinstance(arg, Choice) for arg in (*args, *kwargs.values())):
            return self.resolved(
                lambda *x: self.call(function, x[: len(args)], dict(zip(kwargs, x[len(args) :]))),
                *args,
                *kwargs.values(),
            )
        if (owner := getattr(function, "__objclass__", None)) in (list, tuple, dict) and function is not dict.get:
            if not args or not (isinstance(args[0], owner) or (owner is list and is_list(args[0]))):
                raise NotStatic(f"{owner.__name__}.{function.__name__} is applied to {describe(args and args[0])}")
        if observers.is_logging_function(function):
            return observers.from_users_line(self, function, *args, **kwargs)
        if (handler := intrinsics.handler_for(function)) is not None:
            try:
                intrinsics.signature(handler).bind(self, function, *args, **kwargs)
            except TypeError:
                raise NotStatic(f"{public_name(function)} is called with these arguments") from None
            if (result := handler(self, function, *args, **kwargs)) is not NotImplemented:
                return result
        if (record := lookup(function)) is not None:
            return self._recorded(record, function, args, kwargs)
        return self.inline(
            getattr(function, "__wrapped__", None) if type(function) is type(np.sum) else function, args, kwargs
        )

    def _call_external(self, function: External, args: Args, kwargs: Kwargs) -> Any:
        value = function.value
        if isinstance(value, types.FunctionType):
            return self.inline(function, args, kwargs)
        self.externals.require_no_rule(function)
        if intrinsics.handler_for(value):
            self.externals.require(f"{function.name} == {self.externals.constant(value)}")
            return self.call(value, args, kwargs)
        if isinstance(value, type) and hasattr(value, "_fields") and "__new__" in vars(value):
            return intrinsics.make_namedtuple(value, args, kwargs)
        if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
            return self.call(self.externals.attribute(function, "py_func", value.py_func), args, kwargs)
        method = getattr(type(value), "__call__", None)  # noqa: B004
        if not isinstance(method, types.FunctionType) or hasattr(value, "bprop"):
            raise NotStatic(f"{public_name(value)} is called")
        self.externals.require(f"not hasattr({function.name}, 'bprop')")
        return self.call(self.externals.read(f"type({function.name}).__call__", method), (function, *args), kwargs)

    # Inlining

    def inline(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        real = function.value if isinstance(function, External) else function
        if not isinstance(real, types.FunctionType):
            raise NotStatic(f"it calls {public_name(real)}")
        try:
            node = syntax_tree(real)
        except SourceError as error:
            raise NotStatic(error.reason) from None
        return self._inline(node, function, None, None, args, kwargs)

    def _inline(
        self, node: Any, function: Any, parent: Frame | None, defaults: Kwargs | None, args: Args, kwargs: Kwargs
    ) -> Any:
        name = getattr(node, "name", "<lambda>")
        path = (*self.frame.path, self.site, node)
        # A container of layers calls its own method on the containers inside it, which is no recursion.
        is_delegating = not isinstance(function, External) and args and isinstance(args[0], External)
        if node in self.frame.path and not is_delegating and node not in self.lessons.recursive:
            is_conditional = self.depth > self._depths[node]
            if isinstance(function, External) and is_conditional and not is_generator(node):
                self.lessons.recursive.add(node)
                raise Restart
            if path.count(node) > _MOST_ACTIVATIONS:
                raise Recursive(f"{name} is recursive")
        elif node not in self.frame.path:
            self._depths[node] = self.depth
        if sum(type(part) is not int for part in path) > 2 * limits.DEEPEST_CALL:
            raise limits.TooLarge(f"its calls nest more than {limits.DEEPEST_CALL} deep")
        position = self.position

        def body(arguments: Kwargs) -> Any:
            frame = Frame(function, name, local_names(node), path, position, parent, node=node)
            frame.variables = {SKIP: False, STOP: False, RETURNED: False, RESULT: UNSET, **arguments}
            for key, value in arguments.items() if isinstance(function, External) else ():
                if type(value) is Value and not value.name:
                    value.name = key
            if is_generator(node):
                return self.generator(frame, node)
            # A composite need not fail as the library's own function does.
            with uncatchable() if _is_rule(function) else contextlib.nullcontext():
                return self.in_frame(frame, lambda: self.run_body(node))

        arguments = self._bind(node, function, defaults, args, kwargs)
        if node in self.lessons.recursive:
            return self.call_routine(node, parent or function, arguments, body)
        if not self.lessons.is_frugal or not isinstance(function, External) or self.frame.function is None:
            return body(arguments)
        return self._within_budget(node, path, lambda: body(arguments))

    def _within_budget(self, node: Any, path: tuple[Any, ...], inline: Callable[[], Any]) -> Any:
        if node in _left_whole or self._large.get(node, path) != path:
            _left_whole.add(node)
            raise limits.TooLarge(f"{getattr(node, 'name', 'a lambda')} is large, and is called in several places")
        before = self.steps_taken
        result = inline()
        if self.steps_taken - before > limits.LARGE_HELPER:
            self._large[node] = path
        return result

    def call_routine(self, node: Any, function: Any, arguments: Kwargs, body: Callable[[Kwargs], Any]) -> Any:
        raise Recursive("a rule is recursive")

    def generator(self, frame: Frame, node: Any) -> Generator:
        raise NotStatic(f"{frame.name} is a generator")

    def in_frame(self, frame: Frame, action: Callable[[], Any]) -> Any:
        outer = self.frame, self.position, self.is_users, self.site
        self.frame = frame
        try:
            return action()
        except NotStatic as error:
            error.position = error.position or self.position
            raise
        finally:
            self.frame, self.position, self.is_users, self.site = outer

    def _bind(self, node: Any, function: Any, defaults: Kwargs | None, args: Args, kwargs: Kwargs) -> Kwargs:
        spec = node.args
        positional = [arg.id for arg in spec.posonlyargs + spec.args]
        by_keyword = [arg.id for arg in spec.args + spec.kwonlyargs]
        bound, extra = dict(zip(positional, args)), {key: x for key, x in kwargs.items() if key not in by_keyword}
        named = {key: value for key, value in kwargs.items() if key in by_keyword}
        if (len(args) > len(positional) and not spec.vararg) or (extra and not spec.kwarg) or bound.keys() & named:
            raise NotStatic("a call's arguments do not fit its parameters")
        bound |= named
        for name in positional + by_keyword:
            if name not in bound:
                bound[name] = (
                    self._default(function, positional, name) if defaults is None else defaults.get(name, UNSET)
                )
                if bound[name] is UNSET:
                    raise NotStatic(f"a call lacks its argument {name}")
        if spec.vararg:
            bound[spec.vararg.id] = tuple(args[len(positional) :])
        if spec.kwarg:
            bound[spec.kwarg.id] = self.new_dict((spec.kwarg, self.site), extra)
        return bound

    def _default(self, function: Any, positional: list[str], name: str) -> Any:
        real = function.value if isinstance(function, External) else function
        store, key = (
            ("__defaults__", positional.index(name) - len(positional))
            if name in positional
            else ("__kwdefaults__", name)
        )
        try:
            value = getattr(real, store)[key]
        except (LookupError, TypeError):
            return UNSET
        if isinstance(function, External):
            return self.externals.read(f"({function.name}.{store} or {{}})[{key!r}]", value, name)
        return self.externals.library(value, name)

    # Functions that have a record

    def _recorded(self, record: Record, function: Any, args: Args, kwargs: Kwargs) -> Any:
        out, rest, options = outputs.split_out(function, args, kwargs)
        if out is not None:
            if not ndim(out):
                raise NotStatic(f"{public_name(function)} writes to {describe(out)}")
            return self.inline(outputs.into, (out, function, rest, options), {})
        if isinstance(record, Primitive):
            return self._primitive(record, function, rest, options)
        if isinstance(record, Constant) and record.static:
            if record.for_complex and type_of(self.operand(rest[0])).may_be("c"):
                return self.inline(record.for_complex, rest, options)
            if not isinstance(function, np.ufunc) and all(map(intrinsics.is_constant, trees.leaves((rest, options)))):
                answer = None if function in ALLOCATORS else intrinsics.evaluated(function, *rest, **options)
                if answer is not None and not any(isinstance(leaf, np.ndarray) for leaf in trees.leaves(answer)):
                    return answer
            if isinstance(function, np.ufunc):
                rest = tuple(self.operand(x) if isinstance(x, (tuple, list)) else x for x in rest)
            return self.pure(function, *self.concrete(rest), **self._with_fixed_options(options))
        if isinstance(record, Composite):
            if not record.writes and not isinstance(function, type) and _has_no_variable((rest, options)):
                return self.pure(function, *rest, **options)
            if record.costly:
                return composites.spelt_or_plain(self, record.implementation, function, rest, options)
            return self.inline(record.implementation, rest, options)
        raise NotStatic(f"{public_name(function)} does not compile")

    def _with_fixed_options(self, options: Kwargs) -> Kwargs:
        return {name: self.fixed(x) if name in _DECIDE_TYPES else self.concrete(x) for name, x in options.items()}

    def _primitive(self, record: Primitive, function: Any, args: Args, kwargs: Kwargs) -> Any:
        bound = record.bind(args, kwargs)
        if bound is None:
            if isinstance(function, np.ufunc) and kwargs:
                return self.inline(outputs.ufunc_with_options, (function, *args), kwargs)
            if record.otherwise:
                return self.inline(record.otherwise, args, kwargs)
        if bound is None or not record.static:
            raise NotStatic(f"this call of {public_name(function)} does not compile")
        for name, value in bound.items():
            if name in record.fixed:
                bound[name] = self.fixed(value)
            elif isinstance(value, External) and record.typed_as and name not in record.derivatives:
                bound[name] = self.externals.passed_along(value)
            elif name == record.sequence:
                bound[name] = composites.sequence(self, value)
            elif value is not None and (name in record.derivatives or (name in record.steps and is_list(value))):
                bound[name] = self.operand(value)
        args, kwargs = record.parameters.replace(args, kwargs, self._with_fixed_options(bound))
        return self.pure(function, *args, **kwargs)

    def _require_real_power(self, base: Any, exponent: Any) -> None:
        """Python alone turns a fractional power of a negative number into a complex one, which no type here allows."""
        kinds = type_of(base), type_of(exponent)
        is_fractional = kinds[1].may_be("f") and (type(exponent) is Value or exponent % 1)
        if not is_fractional or not all(kind.held_by(Holder.PYTHON) and not kind.may_be("c") for kind in kinds):
            return
        message = "a fractional power of a negative Python number is complex; convert the base with complex() first"

        def check_exponent() -> None:
            self.raise_if(
                self.pure(operator.gt, self.pure(operator.mod, exponent, 1.0), 0.0), UnsupportedError, message
            )

        if type(is_negative := self.pure(operator.lt, base, 0)) is Value:
            self.branch(is_negative, check_exponent, lambda: None)
        elif is_negative:
            check_exponent()

    def subscript(self, owner: Any, index: Any) -> Any:
        if is_list(owner) and type(index) is slice and self.fixed(index.step) in (None, 1, -1):
            if self.fixed(index.step) != -1:
                return self.inline(sequences.sliced, (owner, index.start, index.stop), {})
            if index.start is None and index.stop is None:
                return self.call(list, (self.call(reversed, (owner,), {}),), {})
        return super().subscript(owner, index)

    def binary(self, function: Any, left: Any, right: Any) -> Any:
        if is_numeric(left) and is_numeric(right):
            if function is operator.pow and self.is_users:
                self._require_real_power(left, right)
            return self.pure(function, left, right)
        if function is operator.mul and isinstance(right, (tuple, list)) and inference.is_index(left):
            left, right = right, left
        if function is operator.mul and isinstance(left, (tuple, list)) and inference.is_index(right):
            return intrinsics.repeat(self, left, right)
        is_numpy = any(is_numeric(side) and not type_of(side).held_by(Holder.PYTHON) for side in (left, right))
        if is_numpy and not isinstance(left, str):
            return self.pure(function, self.operand(left), self.operand(right))
        are_lists = all(is_list(side) or isinstance(side, list) for side in (left, right))
        if function is operator.add and are_lists and (is_list(left) or is_list(right)):
            return self.inline(sequences.joined, (left, right), {})
        if function is operator.add and type(left) is type(right) and isinstance(left, (tuple, list)):
            return self.new_list(self.site, left + right) if isinstance(left, list) else left + right
        if function is operator.add and _is_text(left) and _is_text(right) and values_in((left, right)):
            return self.emit(function, (left, right), results=[Opaque(str)]).result
        if isinstance(left, str) and (function is operator.mod or not values_in(right)):
            return intrinsics.formatted(self, function, left, right)
        if any(a is None and is_numeric(b) for a, b in [(left, right), (right, left)]):
            raise Raises(TypeError("None is used in arithmetic"))
        raise NotStatic(f"an operator is applied to {describe(left)} and {describe(right)}")


def _is_rule(function: Any) -> bool:
    return not isinstance(function, External) and function.__globals__ is not vars(sequences)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or type_of(value) == Opaque(str)


def _has_no_variable(nest: Any) -> bool:
    """Whether a call's arguments are all constants or single integers, so that it can be left as it is written."""
    return all(
        not is_mutable(leaf) and inference.is_index(leaf) if type(leaf) is Value else intrinsics.is_constant(leaf)
        for leaf in trees.leaves(nest)
    )
