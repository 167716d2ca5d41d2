"""The method in outline: read the series, then add each season that makes the account shorter."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fmodel.changepoint._auto._constants import CAUTION, FEW, MOST, SPIKE
from fmodel.changepoint._auto._criterion import Judge, Reading, best_reading, placed, readmitted
from fmodel.changepoint._auto._noise import Column
from fmodel.changepoint._auto._periods import cycles_of, is_week
from fmodel.changepoint._auto._seasons import seasons_of, trial_season
from fmodel.changepoint._auto._time import YEAR, Axis, Cycle
from fmodel.changepoint._auto._wandering import tested_steps, walk_length, wanders, with_turns
from fmodel.core import Progress


class Account(NamedTuple):
    """A reading, with the columns as it sees them: less their seasons, and with their outliers."""

    judge: Judge
    best: Reading
    length: float
    wanders: bool
    tested: Reading
    """The best reading, or only the large steps if the series wanders."""
    cycles: Sequence[Cycle] = ()
    price: float = 0.0
    """Of the seasons."""


def account_of(
    axis: Axis, columns: Sequence[Column], given: Sequence[Cycle] | None, progress: Progress
) -> tuple[Account, Reading]:
    """The best account, and the reading to report. ``progress`` is told parts of 100."""
    account = _seasonal(axis, columns, given, True) if given else _read(axis, columns)
    found = list[Cycle]()
    for column in columns if given is None else ():
        found += [c for c in cycles_of(axis, column) if not any(c.is_(f) for f in found)]
    for done, cycle in enumerate(sorted(found, key=lambda cycle: cycle.period)):
        progress(100 * (1 + done) // (1 + len(found)), 100)
        account = _with_season(axis, account, columns, cycle)
    reading = (with_turns if account.wanders else placed)(account.judge, account.tested)
    return account._replace(judge=readmitted(account.judge, reading)), reading


def _read(axis: Axis, columns: Sequence[Column]) -> Account:
    judge, best = best_reading(axis.times, columns)
    adrift = wanders(judge, best)
    return Account(
        judge, best.reading, best.length, adrift, tested_steps(judge) if adrift else best.reading
    )


def _seasonal(
    axis: Axis, columns: Sequence[Column], cycles: Sequence[Cycle], given: bool
) -> Account:
    """Fit the seasons, read what they leave, and do both again now that the changes are known.

    The values next to a change have no say in the season, or it would hold the change in its place.
    """
    first = [c.less(seasons_of(axis, c, None, cycles, given).values) for c in columns]
    columns, reading = (account := _read(axis, first)).judge.columns, account.tested
    near = np.isin(np.arange(len(axis.times)), np.add.outer(reading.cuts, range(-SPIKE, SPIKE)))
    near &= near.sum() < (1 - MOST) * account.judge.n
    apart = (c._replace(outliers=c.outliers | near) for c in columns)
    seasons = [seasons_of(axis, column, reading, cycles, given) for column in apart]
    account = _read(axis, [c.less(s.values) for c, s in zip(columns, seasons, strict=True)])
    return account._replace(cycles=cycles, price=sum(season.price for season in seasons))


def _with_season(axis: Axis, old: Account, columns: Sequence[Column], cycle: Cycle) -> Account:
    """With one more season, if it saves its price under the same outliers and sds on both sides.

    Levels that take turns with the calendar are a season, even if changes would be shorter. So is a
    week of days that is often seen, though a walk can follow it. Other turns are changes if they
    are slow or few, and almost any curve that wanders has a few cycles of something.
    """
    steps, often = cycle.period / axis.step, cycle.period * FEW <= axis.span
    week = any(is_week(axis, cycle, day) for day in old.cycles)
    expected = bool(cycle.name) or steps == YEAR or week
    seldom = not (expected or often)
    doubtful = (seldom or (steps > 24 and not expected)) and not old.tested.trend
    if doubtful and all(
        trial_season(axis, c, old.tested, cycle).gain <= 0 for c in old.judge.columns
    ):
        return old
    new = _seasonal(axis, columns, (*old.cycles, cycle), False)
    if week and often and new.price > old.price:
        return new
    judge, pairs = new.judge, zip(new.judge.columns, old.judge.columns, strict=True)
    rival = Judge(judge.times, [ours.less(theirs.season) for ours, theirs in pairs])
    spared = len(old.best.cuts) - len(new.best.cuts)
    reading = (new if expected and spared * cycle.period > axis.span else old).best
    before = min(rival(reading).length, walk_length(rival)) + old.price
    after = min(new.length, walk_length(judge)) + max(new.price, old.price)
    price = (not cycle.name) * math.log(judge.n * len(columns)) + CAUTION
    return new if after + price < before and not (seldom and new.wanders) else old
