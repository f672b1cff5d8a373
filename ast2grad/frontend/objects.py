"""Objects made inside the function. They exist only at compile time: each attribute is a variable; see `heap`."""

from __future__ import annotations

import abc
import dataclasses
import types
from collections.abc import Callable, Iterable
from typing import Any, Generic

import gast

from ..errors import NotStatic
from ..ir.nodes import Value, is_numeric, ndim
from ..rules.registry import Composite, lookup
from ..support import trees
from ..support.origin import is_foreign
from . import rows
from .calls import Args, Kwargs
from .operators import BINARY, UNARY
from .tables import Tables
from .values import UNSET, Abstract, External, Generator, Instance, Items, Partial, Raises

_INFIX = {each.function: each for each in BINARY.values()}
_SPECIAL: dict[Any, str] = {len: "__len__", abs: "__abs__"}
# With any of these, Python would treat an instance in ways that are not spelt out here.
_HOOKS = ("__getattribute__", "__setattr__", "__del__", "__new__", "bprop")


@dataclasses.dataclass(eq=False)
class Super(Abstract):
    instance: Any
    classes: tuple[type, ...]


def _class_of(value: Any) -> Any:
    if isinstance(value, Instance):
        return value.cls.value
    if isinstance(value, rows.Row):
        return value.cls
    if isinstance(value, External) and (not is_foreign(type(value.value)) or trees.names_its_variables(value.value)):
        return type(value.value)
    return None


def _member(classes: Iterable[type], name: str) -> tuple[type, Any] | None:
    return next(((cls, vars(cls)[name]) for cls in classes if name in vars(cls) and cls is not object), None)


class Objects(Tables):
    # Construction and calls

    def call(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if isinstance(function, Instance):
            return self.call(self._special(function, "__call__"), args, kwargs)
        if isinstance(function, type) and function.__module__.startswith("ast2grad.rules") and self._is_plain(function):
            function = External(function, self.externals.constant(function))
        if isinstance(function, External) and isinstance(cls := function.value, type) and self._is_plain(cls):
            return self._construct(function, args, kwargs)
        is_iter = function is iter and len(args) == 1 and not self.is_users
        if is_iter and self.externals.holds(args[0]):
            return self.items(args[0])
        if any(function is own for own in (len, reversed)) and len(args) == 1 and _class_of(args[0]):
            return self.call(self._special(args[0], f"__{function.__name__}__"), (), {})
        if function is super and len(args) in (0, 2):
            return _super_of(getattr(args[0], "value", args[0]), args[1]) if args else self._super()
        if len(args) == 1 and _class_of(args[0]) and isinstance(function, types.BuiltinFunctionType):
            if function in _SPECIAL:
                return self.call(self._special(args[0], _SPECIAL[function]), (), {})
        return super().call(function, args, kwargs)

    def _is_plain(self, cls: type) -> bool:
        bases = [base for base in cls.__mro__ if base not in (object, abc.ABC, Generic)]
        is_frozen = dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[attr-defined]
        hooks = [name for name in _HOOKS if _member(bases, name) and not (is_frozen and name == "__setattr__")]
        is_ordinary = type(cls) in (type, abc.ABCMeta) and not getattr(cls, "__abstractmethods__", None)
        is_open = cls.__module__.startswith("ast2grad.rules") or not any(map(is_foreign, bases))
        return is_ordinary and is_open and not hooks and lookup(cls) is None

    def _construct(self, cls: External, args: Args, kwargs: Kwargs) -> Instance:
        instance = Instance(*self.record_parts((self.site, self.frame.path)), cls)
        self.externals.require(f"lookup({cls.name}) is None")
        init = self.externals.read(f"{cls.name}.__init__", cls.value.__init__)
        if isinstance(init, External) and dataclasses.is_dataclass(cls.value) and _is_generated(init.value):
            self._fill_dataclass(instance, init, args, kwargs)
        elif _member(cls.value.__mro__, "__init__") or args or kwargs:
            self.call(init, (instance, *args), kwargs)
        return instance

    def _fill_dataclass(self, instance: Instance, init: External, args: Args, kwargs: Kwargs) -> None:
        cls, code = instance.cls.value, init.value.__code__
        fields = dataclasses.fields(cls)
        names = [field.name for field in fields]
        is_simple = list(code.co_varnames[1 : code.co_argcount]) == names and len(cls.__dataclass_fields__) == len(
            names
        )
        given = dict(zip(names, args))
        if not is_simple or len(args) > len(names) or not kwargs.keys() <= set(names[len(args) :]):
            raise NotStatic(f"{cls.__name__} has keyword-only or computed fields, or is given the wrong ones")
        for field in fields:
            value = (given | kwargs).get(field.name, UNSET)
            if value is UNSET and field.default is dataclasses.MISSING:
                if field.default_factory is dataclasses.MISSING:
                    raise NotStatic(f"the field {field.name} is missing")
                self.site = self.site, field.name  # Each factory makes a list or dict of its own.
                value = self.call(self.externals.library(field.default_factory), (), {})
            self._set(instance, field.name, self._default(init, names, field.name) if value is UNSET else value)
        if "__post_init__" in code.co_names:
            self.call(self.attribute(instance, "__post_init__"), (), {})

    def _super(self) -> Super:
        frame = self.frame
        function = frame.function.value if isinstance(frame.function, External) else frame.function
        if frame.parent or "__class__" not in (code := function.__code__).co_freevars or not code.co_argcount:
            raise NotStatic("super is called outside a method")
        cell = function.__closure__[code.co_freevars.index("__class__")]
        owner = None if cell == types.CellType() else cell.cell_contents
        return _super_of(owner, self.variable(frame, code.co_varnames[0]))

    # Attributes

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Super):
            if name == "__init__" and not _member(owner.classes, name):
                return Partial(_nothing, ())
            return self._bound(owner.instance, owner.classes, name)
        if isinstance(owner, External) and (assigned := self.outside.get(owner, name)) is not UNSET:
            return assigned
        if isinstance(owner, rows.Row):
            self.outside.note_read_of_all(owner.cls, name)
            is_own = rows.holds(self, owner, name)
            return rows.attribute_of(self, owner, name) if is_own else self._bound(owner, owner.cls.__mro__, name)
        if not isinstance(owner, Instance):
            return super().attribute(owner, name)
        if (name in owner.keys or name in owner.fields) and self.field_variable(owner, name) is not UNSET:
            return self.field(owner, name)
        classes = _class_of(owner).__mro__
        if name == "__class__" or _member(classes, name) or hasattr(object, name) or name == "__dict__":
            return owner.cls if name == "__class__" else self._bound(owner, classes, name)
        self.externals.require(f"not hasattr({owner.cls.name}, {name!r})")
        if _member(classes, "__getattr__"):
            return self.call(self._special(owner, "__getattr__"), (name,), {})
        raise Raises(AttributeError(f"a {classes[0].__name__} has no attribute {name}"))

    def _bound(self, instance: Any, classes: tuple[type, ...], name: str) -> Any:
        """A member of the first of `classes` that has it, as an instance sees it."""
        if (found := _member(classes, name)) is None:
            raise NotStatic(f"a {_class_of(instance).__name__} has no attribute {name}")
        home, member = found
        self.externals.require(
            f"not any({name!r} in vars(cls) for cls in {self.externals.constant(classes[: classes.index(home)])})"
        )
        place = f"vars({self.externals.constant(home)})[{name!r}]"
        if type(member) is property and member.fget:
            return self.call(self.externals.read(f"{place}.fget", member.fget), (instance,), {})
        if type(member) in (staticmethod, classmethod):
            self.externals.require(f"type({place}) is {type(member).__name__}")
            cls = self.externals.read(self.externals.constant(_class_of(instance)), _class_of(instance))
            return Partial(
                self.externals.read(f"{place}.__func__", member.__func__), (cls,) * (type(member) is classmethod)
            )
        if hasattr(member, "__get__") and type(member) is not types.FunctionType:
            raise NotStatic(f"the attribute {name} is computed, or has not been assigned")
        value = self.externals.read(place, member, name)
        return Partial(value, (instance,)) if type(member) is types.FunctionType else value

    def _special(self, value: Any, name: str) -> Any:
        return self._bound(value, _class_of(value).__mro__, name)

    def assign_attribute(self, owner: Any, name: str, value: Any) -> None:
        cls = _class_of(owner)
        if isinstance(owner, External) and type(owner.value) is types.SimpleNamespace:
            return self.outside.set(owner, name, self.storable(value))
        if cls is None or issubclass(cls, (type, types.ModuleType)) or _member(cls.__mro__, "__setattr__"):
            return super().assign_attribute(owner, name, value)
        _, member = _member(cls.__mro__, name) or (None, None)
        if type(member) is property and member.fset:
            setter = self.externals.read(f"getattr({self.externals.constant(cls)}, {name!r}).fset", member.fset)
            self.call(setter, (owner, value), {})
            return None
        return self._set(owner, name, self.storable(value))

    def _set(self, owner: Instance | External, name: str, value: Any) -> None:
        cls = _class_of(owner)
        _, member = _member(cls.__mro__, name) or (None, None)
        is_slot = isinstance(member, types.MemberDescriptorType)
        if name == "__class__" or (not is_slot and (hasattr(member, "__set__") or not cls.__dictoffset__)):
            raise NotStatic(f"the attribute {name} is assigned through a descriptor, or has no slot")
        if isinstance(owner, Instance):
            self.set_field(owner, name, value)
        elif isinstance(owner, External):
            self.outside.set(owner, name, value)
        else:
            raise NotStatic("an attribute of an item of a list is assigned")

    def _update_attribute(self, node: Any, function: Any) -> None:
        owner, name = self.evaluate(node.target.value), node.target.attr
        old, value = self.attribute(owner, name), self.evaluate(node.value)
        self.locate(node)
        new, cls = self.resolved(self._augmented, old, function, value), _class_of(owner)
        held = owner.fields if isinstance(owner, Instance) else trees.attributes(getattr(owner, "value", None))
        is_unchanged = new is old and name in held and self.attribute(owner, name) is old
        if not is_unchanged or cls is None or _member(cls.__mro__, "__setattr__"):
            self.assign_attribute(owner, name, new)

    # Special methods

    def _augmented(self, old: Any, function: Any, value: Any) -> Any:
        name = _INFIX[function].method.replace("__", "__i", 1)
        if _class_of(old) and _member(_class_of(old).__mro__, name):
            return self._result(self.call(self._special(old, name), (value,), {}))
        return super()._augmented(old, function, value)

    def binary(self, function: Any, left: Any, right: Any) -> Any:
        own, other, how = _class_of(left), _class_of(right), _INFIX[function]
        if method := _recorded_method(left, how.method):
            return self.call(method, (left, right), {})
        if is_numeric(left) and (method := _recorded_method(right, how.reflected)):
            return self.call(method, (right, left), {})
        if own and _member(own.__mro__, how.method) and not (other and other is not own and issubclass(other, own)):
            return self._result(self.call(self._special(left, how.method), (right,), {}))
        # NumPy would take a sequence apart, and hands its scalars on as Python numbers.
        if (
            other
            and is_numeric(left)
            and not ndim(left)
            and not any(
                hasattr(other, name) for name in ("__len__", "__array__", "__array_ufunc__", "__array_priority__")
            )
        ):
            number = left if type(left) is not Value or left.type.is_python else self._as_python(left)
            return self._result(self.call(self._special(right, how.reflected), (number,), {}))
        return super().binary(function, left, right)

    def _as_python(self, number: Value) -> Any:
        if not number.type.is_always("f"):
            raise NotStatic("a NumPy integer meets an object's reflected operator")
        return self.pure(float, number)

    def _result(self, value: Any) -> Any:
        if value is NotImplemented or (isinstance(value, External) and value.value is NotImplemented):
            raise NotStatic("an operator method returns NotImplemented")
        return value

    def compare(self, kind: type, left: Any, right: Any) -> Any:
        if kind in (gast.In, gast.NotIn) and _class_of(right):
            found = self.truth(self.call(self._special(right, "__contains__"), (left,), {}))
            return found if kind is gast.In else self.negated(found)
        return super().compare(kind, left, right)

    def unary(self, node: Any, value: Any) -> Any:
        if _class_of(value):
            return self.call(self._special(value, UNARY[type(node.op)].method), (), {})
        return super().unary(node, value)

    def subscript(self, owner: Any, index: Any) -> Any:
        if method := _recorded_method(owner, "__getitem__"):
            return self.call(method, (owner, index), {})
        if _class_of(owner) and not isinstance(getattr(owner, "value", None), (list, tuple, dict)):
            return self.call(self._special(owner, "__getitem__"), (index,), {})
        return super().subscript(owner, index)

    def store(self, owner: Any, index: Any, value: Any) -> None:
        if _class_of(owner) and not isinstance(getattr(owner, "value", None), (list, tuple, dict)):
            self.call(self._special(owner, "__setitem__"), (index, value), {})
        else:
            super().store(owner, index, value)

    def for_each(self, site: Any, source: Any, assigned: list[str], body: Callable[[Any], None], unroll: bool) -> None:
        super().for_each(site, self._iterator(source), assigned, body, unroll)

    def listed(self, source: Any) -> list[Any]:
        return super().listed(self._iterator(source))

    def items(self, source: Any) -> Items:
        return super().items(self._iterator(source))

    def _iterator(self, source: Any) -> Any:
        if _class_of(source) and not isinstance(getattr(source, "value", None), (list, tuple, dict)):
            source = self.call(self._special(source, "__iter__"), (), {})
            if not isinstance(source, (Items, Generator)):
                raise NotStatic("it loops over an object that has an iterator of its own")
        return source

    def truth(self, value: Any) -> Any:
        if isinstance(value, (Instance, rows.Row)) and any(
            hasattr(_class_of(value), name) for name in ("__bool__", "__len__")
        ):
            raise NotStatic("the truth of an object is tested")
        return super().truth(value)


def _recorded_method(value: Any, name: str) -> Any:
    """A special method of a library's object, if it has a record."""
    method = getattr(type(value.value), name, None) if isinstance(value, External) else None
    return method if isinstance(lookup(method), Composite) else None


def _super_of(owner: Any, instance: Any) -> Super:
    classes = getattr(_class_of(instance), "__mro__", ())
    if not any(owner is cls for cls in classes):
        raise NotStatic("super is called for something other than an instance")
    return Super(instance, classes[classes.index(owner) + 1 :])


def _is_generated(init: Any) -> bool:
    return isinstance(init, types.FunctionType) and init.__code__.co_filename == "<string>"


def _nothing() -> None:
    pass
