"""One column of a mixed table, from whatever holds it to an array and a mask of its gaps."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Bools, DataError, Ints, ItemError, show
from fmodel.core._batches import is_gap, is_row

Scale: TypeAlias = Literal["number", "date", "instant", "duration", "time"]
"""The ordered kinds. An instant has a time zone and a date has none; a time is a time of day."""

Kind: TypeAlias = Literal[Scale, "category", "boolean", "empty"]
Level: TypeAlias = str | bool | int | float
SCALES: tuple[Scale, ...] = get_args(Scale)

_EXACT = 2**53
_MICROSECOND = dt.timedelta(microseconds=1)
_EPOCH = dt.datetime(1970, 1, 1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


@dataclass(frozen=True, eq=False)
class Column:
    """The cells of one column.

    Numbers are float64 or int64, or Python's own where neither would be exact. Dates, instants
    (in UTC), durations and times are int64 microseconds. Both have 0 in their gaps. Categories
    and booleans are int64 positions in ``levels``, with -1 in their gaps.
    """

    name: str
    kind: Kind
    values: NDArray[Any]
    missing: Bools
    levels: tuple[Level, ...] = ()

    @property
    def ordered(self) -> bool:
        return self.kind in SCALES

    def take(self, where: Ints | Bools | slice) -> "Column":
        return Column(self.name, self.kind, self.values[where], self.missing[where], self.levels)

    def ranked(self) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """The sorted distinct values, and each cell's position among them (-1 in a gap)."""
        if not self.ordered:
            return np.arange(len(self.levels)), self.values.astype(np.int32)
        codes = np.full(len(self.values), -1, dtype=np.int32)
        distinct, codes[~self.missing] = np.unique(self.values[~self.missing], return_inverse=True)
        return distinct, codes


def empty_column(name: str, size: int, kind: Kind = "empty") -> Column:
    filler = 0 if kind in SCALES else -1
    return Column(name, kind, np.full(size, filler, np.int64), np.ones(size, np.bool_))


def read_column(name: str, source: Any, *, as_labels: bool = False) -> Column:
    """A narwhals Series, an array or a list as a column. ``as_labels`` leaves text as text."""
    if isinstance(source, np.ndarray):
        column = _from_array(name, source, as_labels)
    elif isinstance(source, Sequence):
        column = _from_objects(name, source, as_labels)
    else:
        column = _from_series(name, source, as_labels)
    return empty_column(name, len(column.missing)) if column.missing.all() else column


def _from_series(name: str, series: Any, as_labels: bool) -> Column:
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128):
        values = series.fill_null(0).to_numpy() if series.null_count() else series.to_numpy()
        return _numbers(name, values, series.is_null().to_numpy())
    if dtype == nw.Datetime and dtype.time_zone is not None:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _times(name, "instant", utc.to_numpy())
    if dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return _from_array(name, series.to_numpy(), as_labels)
    native = series.to_native()
    cells = native.to_list() if hasattr(native, "to_list") else series.to_list()
    return _from_objects(name, cells, as_labels, declared=dtype in (nw.Categorical, nw.Enum))


def _from_array(name: str, array: NDArray[Any], as_labels: bool) -> Column:
    match array.dtype.kind:
        case "f" | "i" | "u":
            return _numbers(name, array, array != array)
        case "M":
            return _times(name, "date", array)
        case "m":
            return _times(name, "duration", array)
        case _:
            return _from_objects(name, array.tolist(), as_labels)


def _numbers(name: str, array: NDArray[Any], missing: Bools) -> Column:
    if array.dtype.kind == "f":
        values = array.astype(np.float64, copy=False)
    else:
        values = array.astype(np.int64 if int(array.max(initial=0)) < 2**63 else object, copy=False)
    values = np.where(missing, 0, values) if missing.any() else np.ascontiguousarray(values)
    return Column(name, "number", values, missing)


def _times(name: str, kind: Scale, array: NDArray[Any]) -> Column:
    missing = np.isnat(array)
    ticks = array.astype(f"{array.dtype.kind}8[us]").view(np.int64)
    return Column(name, kind, np.where(missing, 0, ticks), missing)


def exact_array(numbers: Sequence[int | float]) -> NDArray[Any]:
    """The narrowest of int64, float64 and object that changes none of these numbers."""
    if all(isinstance(x, int) and -(2**63) <= x < 2**63 for x in numbers):
        return np.array(numbers, dtype=np.int64)
    fits = all(isinstance(x, float) or abs(x) <= _EXACT for x in numbers)
    return np.array(numbers, dtype=np.float64 if fits else object)


def joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One array of all these numbers, in which no large integer is rounded."""
    whole = (a for a in arrays if a.dtype.kind == "i")
    mixed = any(a.dtype.kind == "f" for a in arrays)
    lossy = mixed and any(((a > _EXACT) | (a < -_EXACT)).any() for a in whole)
    return np.concatenate([a.astype(object) for a in arrays] if lossy else arrays)


def _from_objects(
    name: str, cells: Sequence[object], as_labels: bool, declared: bool = False
) -> Column:
    """Each distinct cell is looked at once, so a million cells of text cost a few passes in C."""
    distinct, codes = _factorize(name, cells)
    present = np.array([not is_gap(x) for x in distinct], dtype=np.bool_)
    found = [x for x, there in zip(distinct, present, strict=True) if there]
    codes = np.where(present, np.cumsum(present) - 1, -1)[codes]
    if not declared and not as_labels and (measured := _on_one_scale(found)):
        kind, numbers = measured
        return Column(name, kind, exact_array([*numbers, 0])[codes], codes < 0)
    return labelled(name, list(map(_label, found)), codes)


def _factorize(name: str, cells: Sequence[object]) -> tuple[list[object], Ints]:
    try:
        distinct = dict.fromkeys(cells)
        faulty = any(not isinstance(x, str) and _is_compound(x) for x in distinct)
    except TypeError:
        faulty = True
    if faulty:
        index = next((i for i, x in enumerate(cells) if _is_compound(x)), 0)
        raise ItemError(
            index,
            f"is {show(cells[index])}; a cell must be one real number, text, a boolean or a date, "
            "so spread this column over several, or drop it",
            show(name),
        )
    position = {x: i for i, x in enumerate(distinct)}
    return list(distinct), np.fromiter(map(position.__getitem__, cells), np.int64, len(cells))


def _is_compound(x: object) -> bool:
    return is_row(x) or isinstance(x, complex | np.complexfloating) or type(x).__hash__ is None


def labelled(name: str, labels: Sequence[Level], codes: Ints) -> Column:
    """The column whose cells are ``labels[code]``, with its levels distinct and sorted."""
    levels = tuple(sorted(dict.fromkeys(labels), key=lambda x: (isinstance(x, str), x)))
    kind: Kind = "boolean" if all(isinstance(x, bool) for x in levels) else "category"
    column = Column(name, kind, codes, codes < 0, tuple(labels))
    return relevelled(column, (False, True) if kind == "boolean" else levels)


def relevelled(column: Column, levels: tuple[Level, ...]) -> Column:
    """The same cells, coded by other levels, which must include the column's own."""
    position = {x: i for i, x in enumerate(levels)}
    recode = np.array([*(position[x] for x in column.levels), -1], dtype=np.int64)
    return Column(column.name, column.kind, recode[column.values], column.missing, levels)


def _label(x: object) -> Level:
    if isinstance(x, bool | np.bool_):
        return bool(x)
    if isinstance(x, bytes):
        return x.decode(errors="backslashreplace")
    measure = None if isinstance(x, str) else _measure(x)
    return measure[1] if measure and measure[0] == "number" else str(x)


def _on_one_scale(cells: Sequence[object]) -> tuple[Scale, list[int | float]] | None:
    if all(isinstance(x, bool | np.bool_) for x in cells):
        return None
    kinds: set[Scale] = set()
    numbers = []
    for x in cells:
        if (measure := _measure(x)) is None:
            return None
        kinds.add(measure[0])
        numbers.append(measure[1])
    return (kinds.pop(), numbers) if len(kinds) == 1 else None


def _measure(x: Any) -> tuple[Scale, int | float] | None:
    """A cell's scale and its place on it. The only text that has one is an ISO 8601 date."""
    match x:
        case float():
            return "number", float(x)
        case np.datetime64() | np.timedelta64():
            ticks = int(x.astype(f"{x.dtype.kind}8[us]").astype(np.int64))
            return ("date" if x.dtype.kind == "M" else "duration"), ticks
        case Integral() | np.bool_():
            return "number", int(x)
        case Real() | Decimal():
            value = float(x)
            return "number", int(x) if _EXACT < abs(value) < np.inf else value  # type: ignore[arg-type]
        case str() if _ISO_DATE.fullmatch(x):
            try:
                return _measure(dt.datetime.fromisoformat(x))
            except ValueError:
                return None
        case dt.datetime():
            wall = dt.datetime.combine(x.date(), x.time()) - _EPOCH
            offset = x.utcoffset()
            ticks = (wall - (offset or dt.timedelta())) // _MICROSECOND
            return ("date" if offset is None else "instant"), ticks
        case dt.date():
            return "date", (x - _EPOCH.date()) // _MICROSECOND
        case dt.timedelta():
            return "duration", x // _MICROSECOND
        case dt.time():
            return "time", (dt.datetime.combine(_EPOCH, x, tzinfo=None) - _EPOCH) // _MICROSECOND
    return None


def check_levels(name: str, levels: object) -> None:
    """For constructors, whose fields may have come from a file."""
    if not isinstance(name, str):
        raise DataError(f"a column's name must be text, not {show(name)}")
    plain = isinstance(levels, tuple) and all(isinstance(x, Level) and x == x for x in levels)
    if not plain or not isinstance(levels, tuple) or len(set(levels)) < len(levels):
        raise DataError(
            f"the values of column {show(name)} must be a tuple of distinct texts, numbers or "
            f"booleans, not {show(levels)}"
        )
