"""Values to plain JSON data, and back."""

import datetime as dt
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from returns.result import Result

from fmodel.core import FmodelError, show
from fmodel.core._support import FrozenMap
from fmodel.models import Multiset
from fmodel.models.statistics import Statistic
from fmodel.storage._records import NAMES, RECORDS
from fmodel.storage._shapes import StorageError, conforms, describe, name_of

MOST_DEPTH = 40
_MOST_DIGITS = 4000  # hexadecimal; weighted products of the most extreme doubles need 1,600


def _big_int(text: str) -> int:
    if not re.fullmatch(rf"-?0x[0-9a-f]{{1,{_MOST_DIGITS}}}", text):
        raise ValueError(f"{show(text)} is not a hexadecimal of at most {_MOST_DIGITS} digits")
    return int(text, 16)


def _infinity(text: str) -> float:
    return {"inf": math.inf, "-inf": -math.inf}[text]


_SPELLED: Mapping[str, Callable[[str], object]] = {
    "int": _big_int,
    "float": _infinity,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
}
"""Scalars that JSON cannot hold, and that are spelled out as text."""


def _deeper(depth: int) -> int:
    if depth >= MOST_DEPTH:
        raise StorageError(f"the value is nested more than {MOST_DEPTH} deep")
    return depth + 1


def encode(value: Any, depth: int = 0) -> object:
    depth = _deeper(depth)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiubU":
        value = tuple(np.asarray(value)) if value.ndim else value.item()
    kind = type(value)
    if kind is int and abs(value) > 2**53:  # other readers of JSON would round it
        return {"type": "int", "text": hex(value)}
    if kind is float and math.isinf(value):
        return {"type": "float", "text": str(value)}
    if isinstance(value, dt.date) and value == value and not getattr(value, "nanosecond", 0):
        name = "datetime" if isinstance(value, dt.datetime) else "date"
        return {"type": name, "text": value.isoformat()}
    if value is None or (kind in (bool, int, float, str) and value == value):
        return value
    if kind is tuple:
        return [encode(part, depth) for part in value]
    if isinstance(value, Mapping):
        return {"type": "Mapping", "items": encode(tuple(value.items()), depth)}
    if isinstance(value, Result):
        raise StorageError("cannot store a Result; take the value out with run(...)")
    if isinstance(value, tuple | list):
        raise StorageError(f"cannot store a {kind.__name__} as such; store tuple(value)")
    if kind not in NAMES:
        raise StorageError(
            f"cannot store the {kind.__name__} {show(value)}; the format holds built-in statistics "
            "and thetas, rule sets, and tuples and mappings of numbers, text and dates"
        )
    value = value._simplest() if isinstance(value, Statistic) else value
    fields = {name: encode(getattr(value, name), depth) for name in RECORDS[NAMES[kind]].fields}
    return {"type": NAMES[kind], **fields}


def decode(data: object, where: str = "value", depth: int = 0) -> Any:
    """The value at the place ``where`` of a document."""
    depth = _deeper(depth)
    if isinstance(data, list):
        return tuple([decode(part, f"{where}[{i}]", depth) for i, part in enumerate(data)])
    if not isinstance(data, dict):
        return data
    name = data.get("type")
    if not isinstance(name, str):
        raise StorageError(f'{where} has no "type"')
    wanted, build = _recipe(name, where)
    if data.keys() != {"type", *wanted}:
        given = [key for key in data if key != "type"]
        raise StorageError(f"{where}, a {name}, needs the fields {list(wanted)}, not {show(given)}")
    fields = {key: decode(data[key], f"{where}.{key}", depth) for key in wanted}
    for key, kind in wanted.items():
        if not conforms(fields[key], kind):
            raise StorageError(
                f"{where}.{key} must be of type {name_of(kind)}, not {describe(fields[key])}"
            )
    try:
        return _checked(build(**fields))
    except (FmodelError, ArithmeticError, KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{where} is not a valid {name}: {error}") from error


def _recipe(name: str, where: str) -> tuple[Mapping[str, object], Callable[..., object]]:
    """The fields of a stored type, and what builds it from them."""
    if name in RECORDS:
        return RECORDS[name].fields, RECORDS[name].kind
    if name in _SPELLED:
        return {"text": str}, lambda text: _SPELLED[name](text)
    if name == "Mapping":
        return {"items": tuple[tuple[object, object], ...]}, _mapping
    raise StorageError(f"{where} has the unknown type {show(name)}")


def _mapping(items: tuple[tuple[object, object], ...]) -> Mapping[object, object]:
    if len(mapping := FrozenMap(items)) < len(items):
        raise ValueError("a key is repeated")
    return mapping


def _checked(value: object) -> object:
    """A statistic's constructor checks nothing, since it is on the hot path."""
    if isinstance(value, Statistic):
        if not (0 <= value.scale <= 4 * _MOST_DIGITS and value._well_formed()):
            raise ValueError("its numerators are too many or too few, or its scale is impossible")
        if not value._possible():
            raise ValueError("no data could have these sums")
    if isinstance(value, Multiset) and min(value.counts.values(), default=1) < 0:
        raise ValueError("a count is negative")
    return value
