"""Lowering expressions."""

from __future__ import annotations

import abc
import builtins
import enum
import operator
import types
from collections.abc import Callable
from typing import Any

import gast
import numpy as np

from ..errors import NotStatic, Position
from ..ir import inference
from ..ir import types as ir_types
from ..ir.nodes import ARRAY_WRITES, FORMAT, Block, Op, Value, is_list, is_mutable, is_numeric, ndim, type_of, values_in
from ..ir.types import Holder
from ..rules.shapes import ATTRIBUTES
from ..support import trees
from . import limits, observers, sequences
from .calls import Calls
from .containers import POSITIONS, describe, evaluated
from .externals import is_empty
from .intrinsics import replace_fields
from .operators import BINARY, COMPARISONS, UNARY
from .rows import Row
from .steps import is_temporary
from .syntax import construct
from .values import UNSET, Abstract, Built, Choice, Closure, External, Frame, Generator, Items, Partial, Raises, Range

_MISSING = object()
_PLAIN_MEMBERS = (types.FunctionType, types.MemberDescriptorType, staticmethod, classmethod)


class Expressions(Calls):
    nodes_read: set[Any]
    steps_left: int

    @abc.abstractmethod
    def assign(self, target: Any, value: Any) -> None: ...

    def locate(self, node: Any) -> None:
        """Attribute the next operations to `node`, or to the user's call if `node` is a library's."""
        frame, self.site = self.frame, node
        self.is_users = isinstance(frame.function, External)
        if self.is_users:
            filename, end = frame.function.value.__code__.co_filename, node.end_col_offset
            end = end if node.end_lineno == node.lineno else None
            self.position = Position(filename, frame.name, node.lineno, node.col_offset, end, frame.caller)
        else:
            self.position = frame.function.__globals__.get(POSITIONS, {}).get(node.lineno, frame.caller)

    def evaluate(self, node: Any) -> Any:
        method = getattr(self, f"_{type(node).__name__}", None)
        self.locate(node)
        self.steps_left += -1 if node in self.nodes_read else limits.STEPS_PER_NODE
        self.steps_taken += 1
        self.nodes_read.add(node)
        if self.steps_left < 0:
            raise limits.TooLarge("inlining its calls and unrolling its loops makes too much code")
        if method is None:
            raise NotStatic(f"it uses {construct(node)}")
        return method(node)

    def evaluate_all(self, nodes: list[Any]) -> list[Any]:
        values = []
        for node in nodes:
            is_starred = isinstance(node, gast.Starred)
            values += self.listed(self.evaluate(node.value)) if is_starred else [self.evaluate(node)]
        return values

    def truth(self, value: Any) -> Any:
        """A Python bool, or a value to branch on."""
        if isinstance(value, Choice):
            return self.resolved(self.truth, value)
        if is_list(value) or (isinstance(value, External) and type(value.value) in (dict, list, tuple, set)):
            return self.pure(operator.ne, self.length(value), 0)
        if type(value) is Value:
            if not is_numeric(value):
                raise NotStatic(f"the truth of {describe(value)} is tested")
            return value if value.type.is_always("b") and not value.type.ndim else self.pure(bool, value)
        if isinstance(value, External) and not any(
            hasattr(type(value.value), name) for name in ("__bool__", "__len__")
        ):
            return True
        if isinstance(value, (External, Range)):
            raise NotStatic(f"the truth of {describe(value)} is tested")
        return bool(self.contents(value))

    def test(self, node: Any) -> Any:
        """The truth of an expression, for which `a and b` need not have operands of one type."""
        if isinstance(node, gast.BoolOp):
            return self._short_circuit(node.values, isinstance(node.op, gast.And), self.test)
        value = self.evaluate(node)
        self.locate(node)
        return self.truth(value)

    # Names and attributes

    def variable(self, frame: Frame, name: str) -> Any:
        if frame.scope is None or name in frame.variables:
            return frame.variables.get(name, UNSET)
        return self.externals.in_cell(*self.externals.cell(frame.scope, name), "" if is_temporary(name) else name)

    def _Name(self, node: Any) -> Any:
        name, frame = node.id, self.frame.home_of(node.id)
        if name in frame.locals:
            return self.assigned_value(name, self.variable(frame, name))
        outside = frame.function if isinstance(frame.function, External) else None
        function = outside.value if outside else frame.function
        if name in function.__code__.co_freevars:
            place = function.__code__.co_freevars.index(name)
            if is_empty(cell := function.__closure__[place]):
                raise NotStatic(f"{name} is not yet assigned")
            value, source = cell.cell_contents, f".__closure__[{place}].cell_contents"
            if outside:
                self.externals.cells_read.append((name, f"{outside.name}.__closure__[{place}]", cell))
        elif name in function.__globals__:
            value, source = function.__globals__[name], f".__globals__[{name!r}]"
        elif hasattr(builtins, name):
            if outside:
                self.externals.require(f"{name!r} not in {outside.name}.__globals__")
            return self.externals.library(getattr(builtins, name))
        else:
            raise NotStatic(f"{name} is not defined")
        return (
            self.externals.read(outside.name + source, value, name) if outside else self.externals.library(value, name)
        )

    def _Attribute(self, node: Any) -> Any:
        owner = self.evaluate(node.value)
        self.locate(node)
        return self.resolved(self.attribute, owner, node.attr)

    def assign_attribute(self, owner: Any, name: str, value: Any) -> None:
        is_closed = is_numeric(owner) or is_list(owner) or owner is None or type(owner) in (tuple, Built, dict, str)
        if is_closed and not hasattr(np.ndarray, name):
            raise Raises(AttributeError(f"{describe(owner)} has no attribute {name}"))
        raise NotStatic(f"an attribute of {describe(owner)} is assigned")

    def attribute(self, owner: Any, name: str) -> Any:
        if is_numeric(owner):
            return self._number_attribute(owner, name)
        if isinstance(owner, External):
            return self._external_attribute(owner, name)
        if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if isinstance(owner, tuple) and hasattr(owner, "_fields") and name in ("_replace", "_fields"):
            return Partial(replace_fields, (owner,)) if name == "_replace" else owner._fields
        if type(owner) is Value or isinstance(owner, (tuple, list, dict, str, frozenset)):
            cls = list if is_list(owner) or isinstance(owner, list) else getattr(type_of(owner), "cls", type(owner))
            if callable(method := evaluated(getattr, cls, name)):
                return Partial(method, (owner,))
        is_computed = isinstance(owner, enum.Enum) and name not in ("name", "value")
        if is_computed or isinstance(owner, (Abstract, slice, Value, tuple, list, dict, str)):
            raise NotStatic(f"the attribute {name} of {describe(owner)} is read")
        return self.externals.library(evaluated(getattr, owner, name), name)

    def _number_attribute(self, number: Any, name: str) -> Any:
        kind = type_of(number)
        if name in ("real", "imag") or (name in ATTRIBUTES and kind.ndim):
            return self.call(ATTRIBUTES[name], (number,), {})
        have_it = [hasattr(each, name) for each in inference.instances(number)]
        if not any(have_it):
            raise Raises(AttributeError(f"{describe(number)} has no attribute {name}"))
        if self.try_depth and not all(have_it):
            self.raise_if(self.negated(self.call(hasattr, (number, name), {})), AttributeError, name)
        if name == "conjugate" and not kind.ndim:
            return Partial(sequences.conjugate if kind.held_by(Holder.PYTHON) else np.conj, (number,))
        if kind.is_python:
            raise NotStatic(f"the attribute {name} of a Python number is read")
        if name in ("shape", "size", "ndim"):
            return self.call(getattr(np, name), (number,), {})
        if name in ("dtype", "itemsize"):
            return inference.agreed(lambda x: getattr(np.asarray(x), name), number)
        method = getattr(np.ndarray, name, None)
        if callable(method) and kind.ndim:
            return Partial(method, (number,))
        if name == "astype" and not kind.held_by(Holder.PYTHON) and len({each.holder for each in kind.kinds}) == 1:
            return Partial(method if kind.is_mutable else sequences.converted_scalar, (number,))
        if name in ("item", "tolist") and kind.is_always("f"):
            return Partial(float, (number,))
        if name == "copy" and not kind.held_by(Holder.ARRAY):
            return Partial(operator.pos, (number,))
        if name in ("sum", "mean", "max", "min", "conj", "any", "all"):
            return Partial(getattr(np, name), (number,))
        raise NotStatic(f"the attribute {name} of {describe(number)} is read")

    def _external_attribute(self, owner: External, name: str) -> Any:
        value = owner.value
        if name == "__class__":
            return self.call(type, (owner,), {})
        if observers.is_logger(value):
            return observers.logger_method(self, owner, name)
        if type(value) is dict and name == "get":
            return Partial(dict.get, (owner,))
        classes = (*value.__mro__, *type(value).__mro__) if isinstance(value, type) else type(value).__mro__
        member = next((vars(cls)[name] for cls in classes if name in vars(cls)), _MISSING)
        if type(member) is property and member.fget and not isinstance(value, type):
            getter = self.externals.read(f"getattr(type({owner.name}), {name!r}).fget", member.fget)
            return self.call(getter, (owner,), {})
        own = getattr(value, "__dict__", {}) if not isinstance(value, type) else {}
        is_hidden = name in own and not hasattr(member, "__set__")
        computes = hasattr(member, "__get__") and not isinstance(member, _PLAIN_MEMBERS) and not is_hidden
        is_hooked = not isinstance(type(value).__getattribute__, types.WrapperDescriptorType)
        if is_hooked or (computes and name not in ("__name__", "__qualname__")):
            raise NotStatic(f"the attribute {name} of {describe(owner)} is computed")
        if member is _MISSING and name not in own:
            return self._missing_attribute(owner, name)
        try:
            return self.externals.attribute(owner, name, getattr(value, name))
        except AttributeError:
            raise NotStatic(f"{describe(owner)} has no attribute {name}") from None

    def _missing_attribute(self, owner: External, name: str) -> Any:
        value, spelling = owner.value, owner.name
        hook = getattr(type(value), "__getattr__", None)
        if isinstance(value, types.ModuleType) and "__getattr__" in vars(value):
            hook, args = self.externals.read(f"{spelling}.__getattr__", value.__getattr__), (name,)
        elif type(hook) is types.FunctionType:
            hook, args = self.externals.read(f"type({spelling}).__getattr__", hook), (owner, name)
        elif hook is not None or hasattr(value, name):
            raise NotStatic(f"the attribute {name} of {describe(owner)} is computed")
        else:
            self.externals.require(f"not hasattr({spelling}, {name!r})")
            raise Raises(AttributeError(f"{describe(owner)} has no attribute {name}"))
        self.externals.require(f"{name!r} not in getattr({spelling}, '__dict__', ())")
        self.externals.require(f"not hasattr(type({spelling}), {name!r})")
        return self.call(hook, args, {})

    # Displays

    def _Constant(self, node: Any) -> Any:
        return node.value

    def _Tuple(self, node: Any) -> Any:
        return tuple(map(self.storable, self.evaluate_all(node.elts)))

    def _List(self, node: Any) -> Any:
        items = list(map(self.storable, self.evaluate_all(node.elts)))
        self.locate(node)
        # Generated code's lists are all stacks, and finding that out one by one would take a pass for each.
        return self.new_list(node, items, always_real=self.is_generated and not items)

    def _Dict(self, node: Any) -> Any:
        table: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values):
            entry = (
                {self.fixed(self.evaluate(key)): self.storable(self.evaluate(value))} if key else self.evaluate(value)
            )
            table |= self._mapping(entry)
        return self.new_dict(node, table)

    def _mapping(self, value: Any) -> dict[Any, Any]:
        if type(value := self.contents(value)) is not dict:
            raise NotStatic(f"{describe(value)} is unpacked with **")
        return value

    def _Slice(self, node: Any) -> Any:
        return slice(*[part and self.evaluate(part) for part in (node.lower, node.upper, node.step)])

    def _JoinedStr(self, node: Any) -> Any:
        parts = []
        for part in node.values:
            if isinstance(part, gast.Constant):
                parts.append(part.value)
            else:
                mark, value = len(self.block.ops), self.concrete(self.evaluate(part.value))
                if any(map(is_mutable, values_in(parts))) and writes_to_arrays(self.block.ops[mark:]):
                    raise NotStatic("an f-string writes to an array after it has shown one")
                parts.append(
                    (value, part.conversion, self.fixed(self.evaluate(part.format_spec)) if part.format_spec else "")
                )
        if all(isinstance(part, str) for part in parts):
            return "".join(parts)
        return self.emit(FORMAT, parts, results=[ir_types.Opaque(str)]).result

    def _Lambda(self, node: Any) -> Closure:
        spec = node.args
        named = [*zip((spec.posonlyargs + spec.args)[::-1], spec.defaults[::-1])][::-1]
        named += zip(spec.kwonlyargs, spec.kw_defaults)
        return Closure(node, self.frame, {name.id: self.evaluate(default) for name, default in named if default})

    def storable(self, value: Any) -> Any:
        if isinstance(value, (Items, Generator)) and self.is_users:
            raise NotStatic("an iterator is kept for later")
        return value

    # Operators

    def _BinOp(self, node: Any) -> Any:
        spine = [node]  # A long sum nests to the left, deeper than Python lets a function recurse.
        while isinstance(spine[-1].left, gast.BinOp):
            spine.append(spine[-1].left)
        left = self.evaluate(spine[-1].left)
        for each in reversed(spine):
            right = self.evaluate(each.right)
            self.locate(each)
            left = self.resolved(self.binary, BINARY[type(each.op)].function, left, right)
        return left

    def _UnaryOp(self, node: Any) -> Any:
        if isinstance(node.op, gast.Not):
            return self.negated(self.test(node.operand))
        value = self.evaluate(node.operand)
        self.locate(node)
        return self.resolved(self.unary, node, value)

    def unary(self, node: Any, value: Any) -> Any:
        if not is_numeric(value):
            raise NotStatic(f"an operator is applied to {describe(value)}")
        return self.pure(UNARY[type(node.op)].function, value)

    def _BoolOp(self, node: Any) -> Any:
        return self._short_circuit(node.values, isinstance(node.op, gast.And), self.evaluate)

    def _short_circuit(self, nodes: list[Any], is_and: bool, evaluate: Callable[[Any], Any]) -> Any:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        arms = [lambda: self._short_circuit(nodes[1:], is_and, evaluate), lambda: first]
        return self.choose(self.truth(first), *(arms if is_and else arms[::-1]))

    def _IfExp(self, node: Any) -> Any:
        return self.choose(self.test(node.test), lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse))

    def _NamedExpr(self, node: Any) -> Any:
        value = self.evaluate(node.value)
        self.assign(node.target, value)
        return value

    def _Compare(self, node: Any) -> Any:
        def chain(left: Any, k: int) -> Any:
            other = node.comparators[k]
            is_choice = isinstance(other, gast.Set) and isinstance(node.ops[k], (gast.In, gast.NotIn))
            right = self._Tuple(other) if is_choice and len(node.ops) == 1 and not ndim(left) else self.evaluate(other)
            self.locate(node)
            result = self.resolved(self.compare, type(node.ops[k]), left, right)
            if k + 1 == len(node.ops):
                return result
            return self.choose(self.truth(result), lambda: chain(right, k + 1), lambda: result)

        return chain(self.evaluate(node.left), 0)

    def compare(self, kind: type, left: Any, right: Any) -> Any:
        if kind in (gast.Is, gast.IsNot):
            return self._is(left, right) if kind is gast.Is else self.negated(self._is(left, right))
        if kind in (gast.In, gast.NotIn):
            is_hashed = isinstance(right, External) and type(right.value) in (dict, set, frozenset)
            if is_hashed or isinstance(right := self.contents(right), (dict, str, frozenset)):
                return self.contains(right, left) == (kind is gast.In)
            if isinstance(right, Generator):
                raise NotStatic("an item is looked for in a generator")
            found: Any = False
            for item in self.listed(right):
                found = self.pure(operator.or_, found, self.truth(self.compare(gast.Eq, left, item)))
            return found if kind is gast.In else self.negated(found)
        function = COMPARISONS[kind].function
        if is_numeric(left) and is_numeric(right):
            return self.pure(function, left, right)
        if kind in (gast.Eq, gast.NotEq) and (is_equal := self._equal_by_class(left, right)) is not None:
            return is_equal == (kind is gast.Eq)
        if not values_in(self.concrete((left, right))):
            return evaluated(function, left, right)
        if kind in (gast.Eq, gast.NotEq) and type(left) is type(right) and type(left) in (tuple, Built):
            equal: Any = len(left) == len(right)
            for a, b in zip(left, right) if equal else ():
                equal = self.pure(operator.and_, equal, self.truth(self.compare(gast.Eq, a, b)))
            return equal if kind is gast.Eq else self.negated(equal)
        if ndim(left) or ndim(right):
            return self.pure(function, self.operand(left), self.operand(right))
        raise NotStatic(f"{describe(left)} is compared with {describe(right)}")

    def _equal_by_class(self, left: Any, right: Any) -> bool | None:
        """Whether two things are equal, if their classes decide that."""
        if any(isinstance(side, External) and type(side.value) is type for side in (left, right)):
            return None if is_numeric(left) or is_numeric(right) else self._is(left, right)
        for thing, other in [(left, right), (right, left)]:
            is_container = isinstance(thing, (tuple, list, dict, Closure))
            if (other is None or isinstance(other, str)) and (is_container or (is_numeric(thing) and not ndim(thing))):
                return False
            if is_container and is_numeric(other) and type_of(other).is_python:
                return False
        return None

    def _is(self, left: Any, right: Any) -> Any:
        if left is right and not is_numeric(left) and not isinstance(left, (str, tuple)):
            return True
        if any(isinstance(side, Row) for side in (left, right)) and left is not None and right is not None:
            raise NotStatic("the identity of an item of a list is compared")
        if isinstance(left, External) and isinstance(right, External):
            return self.externals.decides(f"{left.name} is {right.name}", left.value is right.value)
        for thing, other in [(left, right), (right, left)]:
            # Nothing that the compiler looks into is one of the objects that it does not.
            is_token = isinstance(thing, External) and type(thing.value) in (object, type)
            if (is_token or isinstance(thing, (enum.Enum, type))) and not isinstance(other, External):
                return False
        if left is None or right is None or left is ... or right is ...:
            return left is right
        for flag, other in [(left, right), (right, left)]:
            if type(flag) is bool and not (
                type(other) is Value and is_numeric(other) and other.type.may_be("b") and not other.type.ndim
            ):
                return flag is other
            if type(flag) is bool and other.type is ir_types.BOOL:
                return self.pure(operator.eq, other, flag)
            if type(flag) is bool and not other.type.held_by(Holder.PYTHON):
                return False
            if type(flag) is bool:
                return self.emit(operator.is_, (other, flag), results=[ir_types.BOOL]).result
        if all(isinstance(side, (type, np.ufunc, types.FunctionType)) for side in (left, right)):
            return left is right
        raise NotStatic("the identity of two objects is compared")

    # Subscripts and calls

    def _Subscript(self, node: Any) -> Any:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.locate(node)
        return self.resolved(self.subscript, owner, index)

    def call_with(self, function: Any, args: list[Any], node: Any) -> Any:
        """The call that `node` spells, once its positional arguments are evaluated."""
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            given = {keyword.arg: value} if keyword.arg else self._mapping(value)
            if kwargs.keys() & given.keys():
                raise NotStatic("a keyword argument is given twice")
            kwargs |= given
        self.locate(node)
        if isinstance(function, Abstract) and any(
            isinstance(leaf, (Items, Generator)) for leaf in trees.leaves((args, kwargs))
        ):
            if not isinstance(function, Partial) or isinstance(function.function, Abstract):
                raise NotStatic("an iterator is passed to a function")
        return self.resolved(self.call, function, tuple(args), kwargs)


def writes_to_arrays(ops: list[Op]) -> bool:
    return any(op.target in ARRAY_WRITES for op in Block(ops=ops).walk())
