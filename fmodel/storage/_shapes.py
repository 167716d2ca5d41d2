"""Whether a loaded value has a type, such as ``tuple[Moments, float]``."""

from collections.abc import Mapping
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from fmodel.core import DataError


class StorageError(DataError):
    """A value cannot be stored, or a text is not the stored value that was asked for."""


def conforms(value: Any, kind: Any) -> bool:
    """Classes match exactly, since a ``PoissonSums`` is of no use in place of a plain ``Sums``."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if origin is tuple and parts and type(value) is tuple:
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(conforms, value, parts))
    if origin in (Mapping, dict):
        keys, values = parts or (object, object)
        return isinstance(value, Mapping) and all(
            conforms(key, keys) and conforms(item, values) for key, item in value.items()
        )
    if origin in (float, np.float64):
        return type(value) in (float, int)
    return origin is object or type(value) is origin


def describe(value: object) -> str:
    """A value's type, as it would be written to load it."""
    if isinstance(value, tuple) and 0 < len(value) <= 8:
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
