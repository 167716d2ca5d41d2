"""Whether a loaded value has a type, such as ``tuple[Moments, float]``."""

from collections.abc import Mapping
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from fmodel.core import DataError
from fmodel.models.statistics import Statistic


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
    if kind is int or (issubclass(kind, Statistic) and kind is not Statistic):
        return type(value) is kind  # a PoissonSums is of no use in place of a plain Sums
    if getattr(kind, "_is_protocol", False) and not getattr(kind, "_is_runtime_protocol", False):
        bases = (base for base in kind.__mro__ if getattr(base, "_is_protocol", False))
        methods = {name for base in bases for name, x in vars(base).items() if callable(x)}
        return all(hasattr(value, name) for name in methods - _OF_ANY_PROTOCOL)
    return isinstance(value, kind)


_OF_ANY_PROTOCOL = {"__class_getitem__"}


def describe(value: object) -> str:
    """A value's type, as it would be written to load it."""
    if type(value) is tuple and 0 < len(value) <= 8:
        return f"tuple[{', '.join(map(describe, value))}]"
    return "Mapping" if isinstance(value, Mapping) else type(value).__name__


def name_of(kind: object) -> str:
    """A type as it was written, without the modules."""
    if get_origin(kind) is None:
        return "..." if kind is ... else getattr(kind, "__name__", repr(kind))
    names = list(map(name_of, get_args(kind)))
    if get_origin(kind) in (Union, UnionType):
        return " | ".join(names)
    return f"{name_of(get_origin(kind))}[{', '.join(names)}]"
