"""One column of a mixed table, and how its kind, values and missing cells are read."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Bools, DataError, Ints, ItemError, Measure, in_fixed_unit, measure, show
from fmodel.core._batches import Encoded, cells, encoded, is_gap, is_row, is_series

Scale: TypeAlias = Literal[Measure, "ordinal"]
"""How cells are ordered. An ordinal is a category whose order was declared."""
SCALES: tuple[Scale, ...] = get_args(Scale)

Unit: TypeAlias = Literal["us", "ns"]
"""What dates and times are counted in. Nanoseconds are used only for a column that needs them."""
NANOSECONDS: Mapping[Unit, int] = {"us": 1000, "ns": 1}

EXACT = 2**53
"""A double holds every whole number up to this one."""

Kind: TypeAlias = Literal[Scale, "category", "boolean", "empty"]
Level: TypeAlias = str | bool | int | float


@dataclass(frozen=True, eq=False)
class Column:
    """The cells of one column.

    Numbers are float64 or int64, or Python's own where neither would be exact. Dates, instants
    (in UTC), durations and times are whole numbers of ``unit``. Both hold 0 where a cell is
    missing. Categories, ordinals and booleans are int64 positions in ``levels``, or -1 if missing.
    """

    name: str
    kind: Kind
    values: NDArray[Any]
    missing: Bools
    levels: tuple[Level, ...] = ()
    unit: Unit = "us"

    @property
    def ordered(self) -> bool:
        """Whether conditions on the column are thresholds, and not sets."""
        return self.kind in SCALES

    @property
    def coded(self) -> bool:
        """Whether the values are positions in ``levels``."""
        return self.kind == "ordinal" or not self.ordered

    def take(self, where: Ints | Bools | slice) -> "Column":
        values, missing = self.values[where], self.missing[where]
        return Column(self.name, self.kind, values, missing, self.levels, self.unit)

    def ranked(self) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """The sorted distinct values, and each cell's position among them (-1 if missing)."""
        if not self.ordered:
            return np.arange(len(self.levels)), self.values.astype(np.int32)
        codes = np.full(len(self.values), -1, dtype=np.int32)
        distinct, codes[~self.missing] = np.unique(self.values[~self.missing], return_inverse=True)
        return distinct, codes


def empty_column(name: str, size: int, kind: Kind = "empty") -> Column:
    filler = 0 if kind in SCALES and kind != "ordinal" else -1
    return Column(name, kind, np.full(size, filler, np.int64), np.ones(size, np.bool_))


def exact_array(numbers: Sequence[int | float]) -> NDArray[Any]:
    """The narrowest of int64, float64 and object that changes none of these numbers."""
    if all(isinstance(x, int) and -(2**63) <= x < 2**63 for x in numbers):
        return np.array(numbers, dtype=np.int64)
    fits = all(isinstance(x, float) or abs(x) <= EXACT for x in numbers)
    return np.array(numbers, dtype=np.float64 if fits else object)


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
    return replace(column, values=recode[column.values], levels=levels)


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


_FLOATS = {float, np.float64, type(None)}


def read_column(name: str, source: Any, *, as_labels: bool = False) -> Column:
    """A Series, an array or a list as a column. ``as_labels`` leaves text as text."""
    own = encoded(source) if isinstance(source, np.ndarray) or is_series(source) else source
    if not isinstance(own, Encoded):
        column = _from_objects(name, own, as_labels)
    elif own.categories is not None:
        column = _from_categories(name, own, cells(own.categories))
    elif own.values.ndim > 1 or own.values.dtype.kind not in "fiumMb":
        column = _from_objects(name, own.decoded().tolist(), as_labels)
    else:
        column = _from_array(name, own)
    return empty_column(name, len(column.missing)) if column.missing.all() else column


def _from_array(name: str, source: Encoded) -> Column:
    values = source.values
    missing = values != values
    if source.missing is not None:
        missing |= source.missing
    match values.dtype.kind:
        case "b":
            codes = np.where(missing, -1, values.astype(np.int64))
            return Column(name, "boolean", codes, missing, (False, True))
        case "M":
            return _from_times(name, "instant" if source.zoned else "date", values, missing)
        case "m":
            return _from_times(name, "duration", values, missing)
        case "f":
            values = values.astype(np.float64, copy=False)
        case _:
            fits = values.dtype.kind == "i" or int(values.max(initial=0)) < 2**63
            values = values.astype(np.int64 if fits else object, copy=False)
    values = np.where(missing, 0, values) if missing.any() else np.ascontiguousarray(values)
    return Column(name, "number", values, missing)


def _from_times(name: str, kind: Scale, times: NDArray[Any], missing: Bools) -> Column:
    whole = times.astype(f"{times.dtype.kind}8[us]")
    ticks, nanoseconds = in_fixed_unit(times) or (whole.view(np.int64), 1000)
    if nanoseconds == 1 and ((whole != times) & ~missing).any():
        return Column(name, kind, np.where(missing, 0, ticks), missing, unit="ns")
    return Column(name, kind, np.where(missing, 0, whole.view(np.int64)), missing)


def _from_categories(name: str, source: Encoded, categories: Sequence[object]) -> Column:
    """An ordinal keeps every declared category, in order. Otherwise only those in use count."""
    codes = source.values.astype(np.int64)
    codes = codes if source.missing is None else np.where(source.missing, -1, codes)
    used = np.bincount(codes + 1, minlength=len(categories) + 1)[1:] > 0
    found, codes = _present(categories, codes, used | source.ordered)
    labels = tuple(map(_label, found))
    if not source.ordered:
        return labelled(name, labels, codes)
    ordinal = Column(name, "ordinal", codes, codes < 0, labels)
    return relevelled(ordinal, tuple(dict.fromkeys(labels)))


def _from_objects(name: str, objects: Sequence[object], as_labels: bool) -> Column:
    """Each distinct cell is looked at once, so a million cells of text cost a few passes in C."""
    if len(objects) and type(objects[0]) is not str and set(map(type, objects)) <= _FLOATS:
        return _from_array(name, Encoded(np.array(objects, np.float64)))
    found, codes = _present(*_factorize(name, objects))
    if as_labels or not (measured := _on_one_scale(found)):
        return labelled(name, list(map(_label, found)), codes)
    kind, places = measured
    fine = kind != "number" and any(place % 1000 for place in places)
    if kind != "number" and not fine:
        places = [place // 1000 for place in places]
    values = exact_array([*places, 0])[codes]
    return Column(name, kind, values, codes < 0, unit="ns" if fine else "us")


def _present(
    distinct: Sequence[object], codes: Ints, wanted: Bools | bool = True
) -> tuple[list[object], Ints]:
    """The wanted values that are not missing, and each cell's position among them, or -1."""
    kept = np.array([not is_gap(x) for x in distinct], dtype=np.bool_) & wanted
    found = [x for x, there in zip(distinct, kept, strict=True) if there]
    return found, np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes]


def _factorize(name: str, objects: Sequence[object]) -> tuple[Sequence[object], Ints]:
    """The distinct cells, and each cell's position among them."""
    try:
        distinct = list(dict.fromkeys(objects))
    except TypeError:  # some cell cannot be hashed
        distinct = list(objects)
    examples = {type(x): x for x in distinct}.values()
    if any(_unboxed(x) is not x for x in examples):
        return _factorize(name, list(map(_unboxed, objects)))
    if any(map(_is_compound, examples)):
        index = next(i for i, x in enumerate(objects) if _is_compound(x))
        raise ItemError(
            index,
            f"is {show(objects[index])}; a cell must be one real number, text, a boolean or a "
            "date, so spread this column over several, or drop it",
            show(name),
        )
    if any(isinstance(x, dt.datetime) and x.tzinfo for x in examples):
        # When clocks go back, the two instants that share a clock time compare as equal.
        return objects, np.arange(len(objects))
    position = {x: i for i, x in enumerate(distinct)}
    return distinct, np.fromiter(map(position.__getitem__, objects), np.int64, len(objects))


def _unboxed(x: Any) -> object:
    """The value in an Arrow scalar, or in an array of no dimensions, such as a masked cell."""
    if isinstance(x, np.ndarray) and x.ndim == 0:
        return None if np.ma.is_masked(x) else x[()]
    return x.as_py() if hasattr(x, "as_py") else x


def _is_compound(x: object) -> bool:
    return is_row(x) or isinstance(x, complex | np.complexfloating) or type(x).__hash__ is None


def _label(x: object) -> Level:
    if isinstance(x, bool | np.bool_):
        return bool(x)
    if isinstance(x, bytes):
        return x.decode(errors="backslashreplace")
    if isinstance(x, np.datetime64 | np.timedelta64):  # spelled as Python's own would be
        day = x.dtype == np.dtype("M8[D]")
        return str(x if day else x.astype(f"{x.dtype.kind}8[us]").item())
    place = None if isinstance(x, str) else measure(x)
    return place.value if place and place.scale == "number" else str(x)


def _on_one_scale(distinct: Sequence[object]) -> tuple[Scale, list[int | float]] | None:
    if all(isinstance(x, bool | np.bool_) for x in distinct):
        return None
    kinds: set[Scale] = set()
    places = []
    for x in distinct:
        if (found := measure(x)) is None:
            return None
        kinds.add(found.scale)
        places.append(found.value)
    return (kinds.pop(), places) if len(kinds) == 1 else None
