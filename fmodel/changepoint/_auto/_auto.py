"""Change points with no settings: find the changes, then add each season that lowers the BIC."""

import math
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fmodel.changepoint._auto._constants import FEW, MARGIN, NEARLY_ALL, SPIKE
from fmodel.changepoint._auto._criterion import (
    Partition,
    Scored,
    Scorer,
    best_partition,
    with_exact_jumps,
    with_fewer_outliers,
)
from fmodel.changepoint._auto._noise import Column, column_of
from fmodel.changepoint._auto._result import AutoSegmentation
from fmodel.changepoint._auto._seasons import cycles_of, is_week, seasons_of, trial_season
from fmodel.changepoint._auto._time import YEAR, Axis, Cycle, Period, axis_of, one_series
from fmodel.changepoint._auto._wandering import is_wandering, tested_steps, walk_bic, with_turns
from fmodel.changepoint._index import index_of
from fmodel.changepoint._problem import problem_of
from fmodel.core import (
    Batch,
    Bic,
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
    parts, cycles, wanders = list(map(column_of, columns)), given or [], False
    variances = [max(np.nanvar(part.values), sys.float_info.epsilon**2) for part in parts]
    partition = tested = Partition(False, np.zeros(0, dtype=np.intp))
    progress(0, 100)
    if searched:
        fit, partition = best_fit(axis, [parts[i] for i in searched], given, progress)
        wanders, tested, cycles = fit.wanders, fit.tested, list(fit.cycles)
        fits = zip(searched, fit.scorer.columns, fit.scorer(partition).variances, strict=True)
        for i, part, variance in fits:
            parts[i], variances[i] = part, variance * np.mean(part.sds[~np.isnan(part.values)] ** 2)
    seasons = _table([part.season * part.unit for part in parts])
    outliers = np.column_stack([part.outliers for part in parts])
    kept = np.where(outliers.T, np.nan, np.subtract(columns, seasons.T))
    items: Any = _table(
        [x for own in kept for x in (axis.times, own)] if partition.trend else [*kept]
    )
    models = list(map(partial(_model, partition.trend), parts, variances))
    model = product(*models) if len(models) > 1 else models[0]
    problem = problem_of("auto_segment", items, model, Bic(), None, 1, None)
    series = problem.series
    ends = sorted({0, *map(series.cut, partition.cuts.tolist()), series.n})
    found = problem.solved(ends[1:-1])
    steps = {series.position(series.cut(step)) for step in tested.cuts.tolist() if wanders}
    progress(100, 100)
    return AutoSegmentation(
        found.segments,
        found.cost,
        found.model,
        min(2, int(np.diff(ends).min())),
        labels,
        partition.trend,
        wanders,
        tuple(np.flatnonzero(outliers.any(axis=1)).tolist()),
        names if len(names) > 1 else (),
        items,
        tuple(cycle.period for cycle in cycles),
        seasons if cycles else None,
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


def _model(trend: bool, column: Column, variance: float) -> Family[Any, Any, Any]:
    """A level or a line. Its sd is the long-run one, which allows for autocorrelation."""
    sd = min(max(math.sqrt(variance) * column.unit, math.ulp(0)), sys.float_info.max)
    return missing(LinearRegression(1, sd=sd)) if trend else missing(GaussianMean(sd))


def _table(columns: Sequence[Floats]) -> Floats:
    return read_only(columns[0] if len(columns) == 1 else np.column_stack(columns), np.float64)


class Fit(NamedTuple):
    """The best partition of the columns, once their seasons and outliers are taken out."""

    scorer: Scorer
    best: Scored
    wanders: bool
    tested: Partition
    """The best partition, or only the large steps if the series wanders."""
    cycles: Sequence[Cycle] = ()
    price: float = 0.0
    """Of the seasons."""


def best_fit(
    axis: Axis, columns: Sequence[Column], given: Sequence[Cycle] | None, progress: Progress
) -> tuple[Fit, Partition]:
    """The best fit, and the partition to report. ``progress`` is told parts of 100."""
    fit = _fit_seasons(axis, columns, given, True) if given else _fit_changes(axis, columns)
    found = list[Cycle]()
    for column in columns if given is None else ():
        found += [c for c in cycles_of(axis, column) if not any(c.is_(f) for f in found)]
    for done, cycle in enumerate(sorted(found, key=lambda cycle: cycle.period)):
        progress(100 * (1 + done) // (1 + len(found)), 100)
        fit = _with_season(axis, fit, columns, cycle)
    partition = (with_turns if fit.wanders else with_exact_jumps)(fit.scorer, fit.tested)
    return fit._replace(scorer=with_fewer_outliers(fit.scorer, partition)), partition


def _fit_changes(axis: Axis, columns: Sequence[Column]) -> Fit:
    scorer, best = best_partition(axis.times, columns)
    wanders = is_wandering(scorer, best)
    tested = tested_steps(scorer) if wanders else best.partition
    return Fit(scorer, best, wanders, tested)


def _fit_seasons(
    axis: Axis, columns: Sequence[Column], cycles: Sequence[Cycle], given: bool
) -> Fit:
    """Fit the seasons, search what they leave, and do both again now that the changes are known.

    The values next to a change are left out, or the season would hold the change in its place.
    """
    first = [c.less(seasons_of(axis, c, None, cycles, given).values) for c in columns]
    columns, partition = (fit := _fit_changes(axis, first)).scorer.columns, fit.tested
    near = np.isin(np.arange(len(axis.times)), np.add.outer(partition.cuts, range(-SPIKE, SPIKE)))
    near &= near.sum() < (1 - NEARLY_ALL) * fit.scorer.n
    apart = (c._replace(outliers=c.outliers | near) for c in columns)
    seasons = [seasons_of(axis, column, partition, cycles, given) for column in apart]
    fit = _fit_changes(axis, [c.less(s.values) for c, s in zip(columns, seasons, strict=True)])
    return fit._replace(cycles=cycles, price=sum(season.price for season in seasons))


def _with_season(axis: Axis, old: Fit, columns: Sequence[Column], cycle: Cycle) -> Fit:
    """With one more season, if it saves its price under the same outliers and sds on both sides.

    A week of days that is often seen is a season, though a walk can follow it. Outside the
    calendar, levels that alternate are changes if they are slow or few; and a few cycles are not
    enough in a series that wanders, since almost any such curve has some.
    """
    steps, often = cycle.period / axis.step, cycle.period * FEW <= axis.span
    week = any(is_week(axis, cycle, day) for day in old.cycles)
    expected = bool(cycle.name) or steps == YEAR or week
    seldom = not (expected or often)
    doubtful = (seldom or (steps > 24 and not expected)) and not old.tested.trend
    gains = (trial_season(axis, column, old.tested, cycle).gain for column in old.scorer.columns)
    if doubtful and all(gain <= 0 for gain in gains):
        return old
    new = _fit_seasons(axis, columns, (*old.cycles, cycle), False)
    if week and often and new.price > old.price:
        return new
    scorer, pairs = new.scorer, zip(new.scorer.columns, old.scorer.columns, strict=True)
    rival = Scorer(scorer.times, [ours.less(theirs.season) for ours, theirs in pairs])
    before = min(rival(old.best.partition).bic, walk_bic(rival)) + old.price
    after = min(new.best.bic, walk_bic(scorer)) + max(new.price, old.price)
    price = (not cycle.name) * math.log(scorer.n * len(columns)) + MARGIN
    return new if after + price < before and not (seldom and new.wanders) else old
