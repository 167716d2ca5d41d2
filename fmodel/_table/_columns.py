"""One column of a mixed table: its kind, its values and its missing cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Bools, DataError, Ints, Measure, show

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


def joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One array of all these numbers, in which no large integer is rounded."""
    whole = (a for a in arrays if a.dtype.kind == "i")
    mixed = any(a.dtype.kind == "f" for a in arrays)
    lossy = mixed and any(((a > EXACT) | (a < -EXACT)).any() for a in whole)
    return np.concatenate([a.astype(object) for a in arrays] if lossy else arrays)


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
