"""Change points with no settings."""

import math
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fmodel.changepoint._auto._account import account_of
from fmodel.changepoint._auto._constants import FEW
from fmodel.changepoint._auto._criterion import Reading
from fmodel.changepoint._auto._noise import bare, scaled, unit_of
from fmodel.changepoint._auto._result import AutoSegmentation
from fmodel.changepoint._auto._time import Period, axis_of, one_series
from fmodel.changepoint._index import index_of
from fmodel.changepoint._problem import problem_of
from fmodel.core import (
    Batch,
    Bic,
    Bools,
    DataError,
    Family,
    Floats,
    ItemError,
    Progress,
    Rows,
    fallible,
    reporter,
    show,
)
from fmodel.core._batches import as_items, as_rows, each, is_row, reals_with_gaps
from fmodel.core._support import read_only
from fmodel.models import GaussianMean, LinearRegression, missing, product


@fallible
def auto_segment(
    data: Batch[object],
    *,
    index: Batch[object] | None = None,
    period: Period | Iterable[Period] | None = None,
    progress: Progress | None = None,
) -> AutoSegmentation:
    """The changes in level or in trend of one or several columns of numbers, with no settings.

    The answer is the same in any units. Seasons are found and allowed for, missing values and
    outliers are skipped, and the noise may be autocorrelated or vary in size. A change in spread
    alone is not reported: ``segment`` with ``Gaussian`` finds those.

    Args:
        data: The series, in order.
        index: A label for each position; by default, the index of a pandas input. Numbers or dates
            that are unevenly spaced are the time axis, and dates give the calendar.
        period: A season, or several: a number of steps, a duration, or "day", "week", "month" or
            "year". None finds them, and ``()`` allows none.
        progress: Told ``(done, total)`` from time to time.

    >>> from fmodel import run
    >>> found = run(auto_segment([3, 4, 3, 90, 4, 3, None, 4, 11, 12, 11, 11, 12, 11, 12]))
    >>> found.changes, found.outliers, found.trend
    ((8,), (3,), False)
    >>> week = [5, 6, 5, 6, 7, 1, 0]
    >>> found = run(auto_segment(week * 5 + [x + 2 for x in week] * 4))
    >>> found.changes, found.periods
    ((35,), (7.0,))
    """
    names, columns = _columns(data)
    progress, labels = reporter(progress), index_of(data, index, len(columns[0]))
    if one_series(labels) is None:
        raise DataError(
            "the index has several levels, as of many series in one; search each by itself, "
            "unstack them into columns, or pass index= if they are one series"
        )
    axis = axis_of(labels)
    searched = [i for i, column in enumerate(columns) if _varies(column)]
    given = None if period is None else axis.given(period, [columns[i] for i in searched])
    parts, cycles = list(map(_untouched, columns)), given or []
    reading = tested = Reading(False, np.zeros(0, dtype=np.intp))
    wanders = False
    progress(0, 100)
    if searched:
        values = [bare(scaled(columns[i])) for i in searched]
        account, reading = account_of(axis, values, given, progress)
        wanders, tested, cycles = account.wanders, account.tested, list(account.cycles)
        variances = account.judge(reading).variances
        for i, column, variance in zip(searched, account.judge.columns, variances, strict=True):
            unit, local = unit_of(columns[i]), np.mean(column.sds[~np.isnan(columns[i])] ** 2)
            sd = math.sqrt(variance * local) * unit
            parts[i] = _Part(column.season * unit, column.outliers, sd)
    items: Any = read_only(_items(axis.times, columns, parts, reading.trend), np.float64)
    problem = problem_of("auto_segment", items, _model(parts, reading.trend), Bic(), None, 1, None)
    series = problem.series
    ends = sorted({0, *map(series.cut, reading.cuts.tolist()), series.n})
    found = problem.solved(ends[1:-1])
    steps = {series.position(series.cut(step)) for step in tested.cuts.tolist() if wanders}
    progress(100, 100)
    return AutoSegmentation(
        found.segments,
        found.cost,
        found.model,
        min(2, int(np.diff(ends).min())),
        labels,
        reading.trend,
        wanders,
        tuple(np.flatnonzero(np.any([part.outliers for part in parts], axis=0)).tolist()),
        names if len(names) > 1 else (),
        items,
        tuple(cycle.period for cycle in cycles),
        read_only(_table([part.season for part in parts]), np.float64) if cycles else None,
        skipped=int(np.isnan(columns).all(axis=0).sum()),
        _calendar=tuple(cycle.name for cycle in cycles),
        _steps=tuple(change for change in found.changes if change in steps),
    )


def _columns(data: Batch[object]) -> tuple[tuple[str, ...], list[Floats]]:
    """The names of the columns, and a vector for each, with NaN where a value is missing."""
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
        count = f"all {len(cells)} items of {what}"
        raise DataError(f"{count} are missing values (gaps); leave it out, or fill some")
    return column


def _varies(column: Floats) -> bool:
    """Whether it has enough values to tell a change from noise, and not all the same."""
    values = column[~np.isnan(column)]
    return len(values) >= FEW and bool(values.min() < values.max())


class _Part(NamedTuple):
    """What was found of one column, in its own units."""

    season: Floats
    outliers: Bools
    sd: float
    """The long-run one, which allows for autocorrelation."""


def _untouched(column: Floats) -> _Part:
    sd = max(float(np.nanstd(scaled(column))), sys.float_info.epsilon) * unit_of(column)
    return _Part(np.zeros(len(column)), np.zeros(len(column), dtype=np.bool_), sd)


def _model(parts: Sequence[_Part], trend: bool) -> Family[Any, Any, Any]:
    """A level or a line for each column."""
    sds = [min(max(part.sd, math.ulp(0)), sys.float_info.max) for part in parts]
    models: list[Family[Any, Any, Any]] = [
        missing(LinearRegression(1, sd=sd)) if trend else missing(GaussianMean(sd)) for sd in sds
    ]
    return models[0] if len(models) == 1 else product(*models)


def _items(times: Floats, columns: Sequence[Floats], parts: Sequence[_Part], trend: bool) -> Floats:
    """The data as that model reads it."""
    pairs = zip(columns, parts, strict=True)
    kept = [np.where(part.outliers, np.nan, column - part.season) for column, part in pairs]
    return _table([*chain.from_iterable((times, column) for column in kept)] if trend else kept)


def _table(columns: Sequence[Floats]) -> Floats:
    return columns[0] if len(columns) == 1 else np.column_stack(columns)
