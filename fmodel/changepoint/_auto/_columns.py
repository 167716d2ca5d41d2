"""The columns that ``auto_segment`` works on: read, cleared of outliers, and without units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmodel.core import Batch, Bools, DataError, Floats, Ints, ItemError, Rows, show
from fmodel.core._batches import as_items, as_rows, each, is_row, reals_with_gaps

OUTLIER = 4.0  # standard deviations from the running median
_NORMAL_80 = 1.2816  # four fifths of a standard normal's values are smaller than this in size
_ROUNDING = 1e-15  # what arithmetic may add to a double, as a share of it


def read_columns(data: Batch[object]) -> tuple[tuple[str, ...], list[Floats]]:
    """The names of the columns, and a vector for each, with NaN in its gaps."""
    items = as_items(data)
    if len(items) == 0:
        raise DataError("the series is empty, so there is nothing to search; pass some items")
    first = next(each(items))
    if not is_row(first):
        return (), [_read(items, None)]
    width = len(items.columns) if isinstance(items, Rows) else len(np.asarray(first, dtype=object))
    if width == 0:
        raise DataError("the rows of the series have no columns; pass some values")
    table = as_rows(items, width)
    return table.names, list(map(_read, table.columns, table.names))


def _read(cells: Batch[object], name: str | None) -> Floats:
    try:
        column = reals_with_gaps(cells)
    except ItemError as error:
        labels = "" if name is None else ", or drop the column and pass it as index="
        raise ItemError(error.index, error.complaint + labels, name) from None
    if np.isnan(column).all():
        what = "the series" if name is None else f"column {show(name)}"
        raise DataError(f"all {len(cells)} items of {what} are gaps; leave it out, or fill some")
    return column


@dataclass(frozen=True, eq=False)
class Column:
    """``everything`` is the data over ``unit``, less a constant, with NaN for gaps."""

    everything: Floats
    unit: float
    outliers: Bools
    floor: float
    """The variance that rounding to doubles alone could explain."""

    @cached_property
    def values(self) -> Floats:
        """With NaN for the outliers too."""
        return np.where(self.outliers, np.nan, self.everything)

    @cached_property
    def times(self) -> Ints:
        """Where there are values."""
        return np.flatnonzero(~np.isnan(self.values))

    @property
    def varies(self) -> bool:
        return bool(np.nanmax(np.abs(self.values)) > 2 * math.sqrt(self.floor))


def cleaned(raw: Floats, longest: int) -> Column:
    """The column without the runs of at most ``longest`` values that leave their neighbours."""
    times, outliers = np.flatnonzero(~np.isnan(raw)), np.zeros(len(raw), dtype=np.bool_)
    if len(times) > 2 * longest + 1:
        far = _outlying(times.astype(np.float64), raw[times] / _unit(raw), longest)
        outliers[times] = far
    values = np.where(outliers, np.nan, raw)
    values /= (unit := _unit(values))
    floor = (_ROUNDING * (float(np.nanmax(np.abs(values))) or 1.0)) ** 2
    with np.errstate(over="ignore"):  # of an outlier
        return Column(raw / unit - np.nanmedian(values), unit, outliers, floor)


def _unit(values: Floats) -> float:
    """A power of two near the largest value, so that dividing is exact and no square overflows."""
    return math.ldexp(0.5, math.frexp(np.nanmax(np.abs(values)))[1])


def steps(values: Floats) -> Floats:
    """The differences of neighbours, less the typical one, scaled to the spread of one value."""
    differences = np.diff(values)
    centred: Floats = (differences - np.median(differences)) / math.sqrt(2)
    return centred


def _outlying(times: Floats, raw: Floats, longest: int) -> Bools:
    """Hampel's filter. A running median follows steps and ramps, so neither is an outlier."""
    from scipy.ndimage import median_filter

    drift = np.median(np.diff(raw) / np.diff(times)) * times
    values, rounding = raw - drift, 4 * _ROUNDING * (np.abs(raw) + np.abs(drift))
    away = np.abs(values - median_filter(values, 2 * longest + 1, mode="mirror")) - rounding
    sd = np.quantile(np.abs(steps(values)), 0.8) / _NORMAL_80
    if sd <= np.median(rounding) and np.count_nonzero(away > 0) > max(10, len(raw) / 50):
        sd = away[away > 0].min() / 2.5  # most neighbours tie, and the rest are small counts
    far: Bools = away > OUTLIER * sd
    return far
