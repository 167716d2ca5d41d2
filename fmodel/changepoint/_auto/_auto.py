"""Change points with no settings."""

import math
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fmodel.changepoint._auto._account import Account, account_of
from fmodel.changepoint._auto._columns import is_searchable, read_columns, scaled, unit_of
from fmodel.changepoint._auto._periods import checked_periods, periods_of
from fmodel.changepoint._auto._result import AutoSegmentation
from fmodel.changepoint._auto._spread import bare
from fmodel.changepoint._auto._time import axis_of
from fmodel.changepoint._index import Index, index_of
from fmodel.changepoint._problem import problem_of
from fmodel.core import Batch, Bic, Bools, Family, Floats, Progress, fallible, reporter
from fmodel.core._support import read_only
from fmodel.models import GaussianMean, LinearRegression, missing, product


@fallible
def auto_segment(
    data: Batch[object],
    *,
    index: Batch[object] | None = None,
    period: float | Iterable[float] | None = None,
    progress: Progress | None = None,
) -> AutoSegmentation:
    """The changes in level or in trend of one or several columns of numbers, with no settings.

    The answer is the same in any units. Seasons are found and allowed for, missing values and
    outliers are skipped, and the noise may be autocorrelated or vary in size. A change in spread
    alone is not reported: ``segment`` with ``Gaussian`` finds those.

    Args:
        data: The series, in order.
        index: A label for each position; by default, the index of a pandas input. Numbers or dates
            that are unevenly spaced are the time axis.
        period: The length of a season, or several. None finds them, and ``()`` allows none.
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
    names, columns = read_columns(data)
    progress, labels = reporter(progress), index_of(data, index, len(columns[0]))
    searched = [i for i, column in enumerate(columns) if is_searchable(column)]
    values = [scaled(columns[i]) for i in searched]
    times, given = _times_and_periods(labels, period, values)
    progress(0, 100)
    parts = list(map(_untouched, columns))
    changes, trend, wanders, periods = list[int](), False, False, given or ()
    if searched:
        account = account_of(
            times - times[0], values, given, lambda done: progress(int(100 * done), 100)
        )
        changes, trend = account.reading.cuts.tolist(), account.reading.trend
        wanders, periods = account.wanders, given or account.periods
        for i, part in zip(searched, _parts(account, [columns[i] for i in searched]), strict=True):
            parts[i] = part
    items: Any = read_only(_items(times, columns, parts, trend), np.float64)
    problem = problem_of("auto_segment", items, _model(parts, trend), Bic(), None, 1, None)
    ends = sorted({0, *map(problem.series.cut, changes), problem.series.n})
    found = problem.solved(ends[1:-1])
    progress(100, 100)
    return AutoSegmentation(
        found.segments,
        found.cost,
        found.model,
        min(2, int(np.diff(ends).min())),
        labels,
        trend,
        wanders,
        tuple(np.flatnonzero(np.any([part.outliers for part in parts], axis=0)).tolist()),
        names if len(names) > 1 else (),
        items,
        periods,
        read_only(_table([part.season for part in parts]), np.float64) if periods else None,
        skipped=int(np.isnan(columns).all(axis=0).sum()),
    )


def _times_and_periods(
    labels: Index, period: float | Iterable[float] | None, values: Sequence[Floats]
) -> tuple[Floats, tuple[float, ...] | None]:
    """Working days are even, unless there is a weekly season, which a holiday must not shift."""
    times, week = axis_of(labels)
    given = None if period is None else checked_periods(period, times)
    if week == 7 or np.array_equal(days := axis_of(labels, holidays=True).times, times):
        return times, given
    periods = (p for v in values for p in periods_of(days, bare(v))) if given is None else given
    return days if week in periods else times, given


class _Part(NamedTuple):
    """What was found of one column, in its own units."""

    season: Floats
    outliers: Bools
    sd: float
    """The long-run one, which allows for autocorrelation."""


def _untouched(column: Floats) -> _Part:
    sd = max(float(np.nanstd(scaled(column))), sys.float_info.epsilon) * unit_of(column)
    return _Part(np.zeros(len(column)), np.zeros(len(column), dtype=np.bool_), sd)


def _parts(account: Account, columns: Sequence[Floats]) -> Iterable[_Part]:
    variances = account.judge(account.reading).variances
    for raw, column, variance in zip(columns, account.judge.columns, variances, strict=True):
        unit, local = unit_of(raw), float(np.mean(column.sds[~np.isnan(raw)] ** 2))
        yield _Part(column.season * unit, column.outliers, math.sqrt(variance * local) * unit)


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
