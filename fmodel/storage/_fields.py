"""Frozen dataclasses and named tuples: their fields, the fields' types, and how one is built."""

import dataclasses
import enum
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from fmodel.core import DataError, Fitted, Summary
from fmodel.models.statistics import Statistic


def is_storable(kind: Any) -> bool:
    """Whether this is an enum, or a frozen dataclass or named tuple that its fields can build."""
    frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    if not frozen and not (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return isinstance(kind, enum.EnumType)
    needed = (p.name for p in inspect.signature(kind).parameters.values() if p.default is p.empty)
    return set(needed) <= set(field_names(kind))


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("fmodel.")


def field_names(kind: Any) -> tuple[str, ...]:
    """The fields, less those that the constructor derives from the others."""
    if not dataclasses.is_dataclass(kind):
        return tuple(getattr(kind, "_fields", ()))
    return tuple(f.name for f in dataclasses.fields(kind) if f.init or f.name in defaults(kind))


def defaults(kind: Any) -> Mapping[str, object]:
    unset = dataclasses.MISSING
    return {
        f.name: f.default if f.default_factory is unset else f.default_factory()
        for f in (dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ())
        if f.default is not unset or f.default_factory is not unset
    }


def field_types(kind: type) -> Mapping[str, object]:
    """Each field's annotation, or ``object`` if that cannot be resolved."""
    hints: Mapping[str, object] = {}
    with suppress(NameError):
        hints = get_type_hints(kind)
    return {name: hints.get(name, object) for name in field_names(kind)}


def result_types(parts: Iterable[object]) -> list[object]:
    """What these functions, or the ``ss`` and ``mle`` of these models, are annotated to return."""
    found = []
    for part in parts:
        for f in (part, getattr(part, "ss", None), getattr(part, "mle", None)):
            with suppress(NameError, TypeError):  # it is not annotated, or is no function
                found.append(get_type_hints(f).get("return"))
    return found


def builder(kind: type) -> Callable[..., object]:
    """The constructor checks the fields that it takes. The rest, such as a prior, are then set."""
    taken = inspect.signature(kind).parameters.keys()

    def build(**fields: object) -> object:
        value = kind(**{name: x for name, x in fields.items() if name in taken})
        for name in fields.keys() - taken:
            object.__setattr__(value, name, fields[name])
        return value

    return build


def classes_in(kinds: Iterable[object], *, ours: bool) -> list[type]:
    """The library's or the user's records and enums that these types, or their fields, mention."""
    found: list[type] = []
    waiting = list(kinds)
    while waiting:
        kind: Any = waiting.pop()
        waiting += get_args(kind)
        kind = get_origin(kind) or kind
        is_new = isinstance(kind, type) and is_ours(kind) == ours and kind not in found
        if is_new and is_storable(kind):
            found.append(kind)
            waiting += field_types(kind).values()
    return found


class StorageError(DataError):
    """A value cannot be stored, or a text is not the stored value that was asked for."""


def conforms(value: Any, kind: Any) -> bool:
    """Whether the value has the type, as far as that can be told at run time."""
    if type(value) is kind or kind is object or kind is Any:
        return True
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if origin is Literal:
        return any(type(value) is type(part) and value == part for part in parts)
    if origin is tuple and parts and type(value) is tuple:
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(conforms, value, parts))
    if origin in (Mapping, dict):
        keys, values = parts or (object, object)
        return isinstance(value, Mapping) and all(
            conforms(key, keys) and conforms(item, values) for key, item in value.items()
        )
    if origin is np.ndarray and parts and isinstance(value, np.ndarray):
        scalar = (get_args(parts[-1]) or (Any,))[0]
        return scalar is Any or not isinstance(scalar, type) or np.issubdtype(value.dtype, scalar)
    if origin in (float, np.float64):
        return type(value) is float or (type(value) is int and value.bit_length() < 1024)
    return _is_a(value, origin)


def _is_a(value: object, kind: Any) -> bool:
    if hasattr(kind, "__value__"):  # an alias, as NumPy's are on newer Pythons
        return conforms(value, kind.__value__)
    if not isinstance(kind, type):  # a type variable
        return True
    kind = Summary if kind is Fitted else kind  # all else that it lists is optional
    if kind is int or (issubclass(kind, Statistic) and kind is not Statistic):
        return type(value) is kind  # a PoissonSums is of no use in place of a plain Sums
    if getattr(kind, "_is_protocol", False) and not getattr(kind, "_is_runtime_protocol", False):
        bases = (base for base in kind.__mro__ if getattr(base, "_is_protocol", False))
        methods = {name for base in bases for name, x in vars(base).items() if callable(x)}
        return all(hasattr(value, name) for name in methods - {"__class_getitem__"})
    return isinstance(value, kind)


def type_name(value: object) -> str:
    """A value's type, as it would be written to load it."""
    if type(value) is tuple and 0 < len(value) <= 8:
        return f"tuple[{', '.join(map(type_name, value))}]"
    return "Mapping" if isinstance(value, Mapping) else type(value).__name__


def name_of(kind: object) -> str:
    """A type as it was written, without the modules."""
    if get_origin(kind) is None:
        return "..." if kind is ... else getattr(kind, "__name__", repr(kind))
    names = list(map(name_of, get_args(kind)))
    if get_origin(kind) in (Union, UnionType):
        return " | ".join(names)
    return f"{name_of(get_origin(kind))}[{', '.join(names)}]"
