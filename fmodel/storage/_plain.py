"""Python's, NumPy's and pandas' values that JSON lacks: each is taken apart, and put together."""

import datetime as dt
import importlib
import math
import re
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from fmodel.core import show
from fmodel.core._support import FrozenMap
from fmodel.storage._fields import conforms

MOST_DIGITS = 4000  # hexadecimal; weighted products of the most extreme doubles need 1,600

_TIME_UNIT = r"\[\d{0,3}(Y|M|W|D|h|m|s|ms|us|ns)\]"
_CELLS: Mapping[str, object] = {
    "bool": bool,
    "u?int(8|16|32|64)": int,
    "float(16|32|64)": float,
    f"datetime64{_TIME_UNIT}": str,
    f"timedelta64{_TIME_UNIT}": int,
    "str": str,
    "object": object,
}
"""The types of array that can be stored, and how the cells of each are written."""


class Recipe(NamedTuple):
    """The type of each stored field, and what builds a value from them."""

    fields: Mapping[str, object]
    build: Callable[..., object]
    since: int = 2
    """The first version of the format that has this type."""
    optional: Mapping[str, tuple[int, object]] = FrozenMap()
    """The fields that it gained later, each with that version and its default."""


def taken_apart(value: Any, exactly: bool) -> tuple[str, Mapping[str, object]] | None:
    """A stored name and fields. Only ``exactly`` allows lists, NaN and named zones."""
    match value:
        case int() if type(value) is int:
            return "int", {"text": hex(value)}
        case float() if type(value) is float and (exactly or value == value):
            return "float", {"text": str(value)}
        case dt.date() if value == value and not getattr(value, "nanosecond", 0):
            zone = _zone_name(getattr(value, "tzinfo", None))
            if exactly and zone:
                return "Zoned", {"text": value.isoformat(), "zone": zone}
            name = "datetime" if isinstance(value, dt.datetime) else "date"
            return name, {"text": value.isoformat()}
        case dt.time():
            return "time", {"text": value.isoformat()}
        case dt.timedelta() if not getattr(value, "nanoseconds", 0):
            return "timedelta", {"microseconds": value // dt.timedelta(microseconds=1)}
        case Decimal():
            return "Decimal", {"text": str(value)}
        case bytes():
            return "bytes", {"text": value.hex()}
        case Fraction():
            return "Fraction", {"numerator": value.numerator, "denominator": value.denominator}
        case range():
            return "range", {"start": value.start, "stop": value.stop, "step": value.step}
        case Mapping():
            return "Mapping", {"items": tuple(value.items())}
        case list() if exactly:
            return "list", {"items": tuple(value)}
        case frozenset():
            return "frozenset", {"items": tuple(sorted(value, key=repr))}
        case np.datetime64() | np.timedelta64():
            return "Scalar", {"array": np.asarray(value)}
        case np.ndarray() if not np.ma.is_masked(value) and _cell_type(dtype := _dtype_name(value)):
            cells = np.asarray(value).ravel()
            if cells.dtype.kind in "mM":
                cells = cells.astype(str if cells.dtype.kind == "M" else np.int64)
            return "Array", {"dtype": dtype, "shape": value.shape, "cells": tuple(cells.tolist())}
    return _of_pandas(value)


def _dtype_name(array: NDArray[Any]) -> str:
    return "str" if array.dtype.kind in "UT" else array.dtype.name


def _cell_type(dtype: str) -> object:
    return next((kind for pattern, kind in _CELLS.items() if re.fullmatch(pattern, dtype)), None)


def _zone_name(zone: object) -> str | None:
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _of_pandas(value: Any) -> tuple[str, Mapping[str, object]] | None:
    """The labels of a series. Any of pandas' arrays comes back as an index."""
    if (pandas := sys.modules.get("pandas")) is None:
        return None
    if isinstance(value, pandas.Period):
        return "Period", {"ordinal": value.ordinal, "unit": value.freqstr}
    if isinstance(value, pandas.Interval):
        return "Interval", {"left": value.left, "right": value.right, "closed": value.closed}
    if isinstance(value, pandas.Timestamp | pandas.Timedelta):
        return "Label", {"index": pandas.Index([value])}
    if not isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return None
    index, zone = value if isinstance(value, pandas.Index) else pandas.Index(value), None
    if isinstance(index, pandas.RangeIndex):
        labels: object = range(index.start, index.stop, index.step)
    elif (tzinfo := getattr(index, "tz", None)) is not None:
        labels = index.tz_convert(None).to_numpy()
        zone = _zone_name(tzinfo) or tzinfo.utcoffset(None) or dt.timedelta()
    elif isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        labels = index.to_numpy()
    else:
        labels = tuple(None if x is pandas.NA or x is pandas.NaT else x for x in index)
    return "Index", {"labels": labels, "zone": zone, "names": tuple(index.names)}


def _big_int(text: str) -> int:
    if not re.fullmatch(rf"-?0x[0-9a-f]{{1,{MOST_DIGITS}}}", text):
        raise ValueError(f"{show(text)} is not a hexadecimal of at most {MOST_DIGITS:,} digits")
    return int(text, 16)


def _mapping(items: tuple[tuple[object, object], ...]) -> Mapping[object, object]:
    if len(mapping := FrozenMap(items)) < len(items):
        raise ValueError("a key is repeated")
    return mapping


def _array(dtype: str, shape: tuple[int, ...], cells: tuple[object, ...]) -> NDArray[Any]:
    if (kind := _cell_type(dtype)) is None:
        raise ValueError(f"an array cannot hold {show(dtype)}")
    examples = {type(x): x for x in cells}.values()
    if not all(conforms(x, kind) for x in examples) or min(shape, default=0) < 0:
        raise ValueError(f"its cells are not all {dtype}, or a size is negative")
    flat = np.fromiter(cells, object, len(cells)) if kind is object else np.array(cells, dtype)
    flat.flags.writeable = False
    return flat.reshape(shape)


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _index(labels: Any, zone: str | dt.timedelta | None, names: tuple[object, ...]) -> object:
    index = _pandas().Index(list(labels) if isinstance(labels, tuple) else labels)
    if zone is not None:
        tzinfo = ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)
        index = index.tz_localize("UTC").tz_convert(tzinfo)
    return index.set_names(names) if index.nlevels == len(names) else index


_TEXT = {"text": str}
_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}

PLAIN: Mapping[str, Recipe] = {
    "int": Recipe(_TEXT, _big_int, since=1),
    "float": Recipe(_TEXT, lambda text: _NOT_FINITE[text], since=1),
    "date": Recipe(_TEXT, lambda text: dt.date.fromisoformat(text), since=1),
    "datetime": Recipe(_TEXT, lambda text: dt.datetime.fromisoformat(text), since=1),
    "Fraction": Recipe({"numerator": int, "denominator": int}, Fraction, since=1),
    "Mapping": Recipe({"items": tuple[tuple[object, object], ...]}, _mapping, since=1),
    "Zoned": Recipe(
        {"text": str, "zone": str},
        lambda text, zone: dt.datetime.fromisoformat(text).astimezone(ZoneInfo(zone)),
    ),
    "time": Recipe(_TEXT, lambda text: dt.time.fromisoformat(text)),
    "timedelta": Recipe({"microseconds": int}, dt.timedelta),
    "Decimal": Recipe(_TEXT, lambda text: Decimal(text)),
    "bytes": Recipe(_TEXT, lambda text: bytes.fromhex(text)),
    "range": Recipe(
        {"start": int, "stop": int, "step": int}, lambda start, stop, step: range(start, stop, step)
    ),
    "list": Recipe({"items": tuple}, lambda items: list(items)),
    "frozenset": Recipe({"items": tuple}, lambda items: frozenset(items)),
    "Array": Recipe({"dtype": str, "shape": tuple[int, ...], "cells": tuple}, _array),
    "Scalar": Recipe({"array": np.ndarray}, lambda array: array.reshape(())[()]),
    "Index": Recipe(
        {"labels": range | np.ndarray | tuple, "zone": str | dt.timedelta | None, "names": tuple},
        _index,
    ),
    "Label": Recipe({"index": object}, lambda index: index.take([0])[0]),
    "Period": Recipe(
        {"ordinal": int, "unit": str},
        lambda ordinal, unit: _pandas().Period(ordinal=ordinal, freq=unit),
    ),
    "Interval": Recipe(
        {"left": object, "right": object, "closed": str},
        lambda left, right, closed: _pandas().Interval(left, right, closed),
    ),
}
