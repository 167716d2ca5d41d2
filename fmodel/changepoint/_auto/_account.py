"""The whole method: read the series with seasons and without, and keep the shorter account."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fmodel.changepoint._auto._choice import LENGTH, contenders
from fmodel.changepoint._auto._constants import CAUTION
from fmodel.changepoint._auto._criterion import Judge, Judged, Reading
from fmodel.changepoint._auto._periods import periods_of
from fmodel.changepoint._auto._review import placed, readmitted, without_lone_items
from fmodel.changepoint._auto._seasons import Sample, growing, roughly, season_of
from fmodel.changepoint._auto._spread import floor_of, measured
from fmodel.changepoint._auto._wandering import turns, walk_length, wanders
from fmodel.core import Floats

STAGES = 4


class Account(NamedTuple):
    """A reading, with the columns as it sees them: less their seasons, and with their outliers."""

    judge: Judge
    tested: Judged
    wanders: bool
    reading: Reading
    """The tested one, or the turns if the series wanders."""
    periods: tuple[float, ...] = ()


def account_of(
    times: Floats,
    columns: Sequence[Floats],
    given: tuple[float, ...] | None,
    progress: Callable[[int], None],
) -> Account:
    """The best account of the columns. ``progress`` is told how many ``STAGES`` are done."""
    floors = list(map(floor_of, columns))
    columns = [column - np.nanmedian(column) for column in columns]

    def read(seasons: Sequence[Floats], stage: int) -> Account:
        progress(stage)
        parts = zip(columns, seasons, floors, strict=True)
        return _account(Judge(times, [measured(times, *part) for part in parts]))

    def seasonal(periods: Sequence[tuple[float, ...]]) -> tuple[Account, int]:
        """Seasons and changes are fitted in turn. With the account comes the number of waves."""
        ones, rough = np.ones(len(times)), []
        for values, floor, own in zip(columns, floors, periods, strict=True):
            kept, reading = roughly(times, values)
            sample = Sample.of(times, kept, ones, reading, floor)
            rough.append(season_of(sample, own).at(times))
        seasons, count = _refitted(read(rough, 2), periods)
        return read(seasons, 3)._replace(periods=_shared(periods)), count

    if given:
        return _reviewed(seasonal([given] * len(columns))[0])
    plain = read([np.zeros(len(times))] * len(columns), 0)
    progress(1)
    pairs = zip(columns, floors, strict=True)
    found = [periods_of(times, *pair, plain.tested.reading) for pair in pairs if given is None]
    while any(found):
        account, count = seasonal(found)
        cycles = (times[-1] - times[0]) / account.periods[-1]
        if cycles < 4 and (account.wanders or len(account.reading.cuts) > cycles):
            found = [tuple(p for p in own if p < account.periods[-1]) for own in found]
            continue
        price = (count + len(account.periods)) * math.log(account.judge.n) + CAUTION
        if _saving(account, plain) > price:
            return _reviewed(account)
        break
    return _reviewed(plain)


def _account(judge: Judge) -> Account:
    best = _tested(judge)
    if (other := without_lone_items(judge, best.reading)) is not judge:
        judge, best = other, _tested(other)
    adrift = wanders(judge, best)
    return Account(judge, best, adrift, turns(judge) if adrift else best.reading)


def _tested(judge: Judge) -> Judged:
    """The searches know nothing of autocorrelation, so the best jumps are placed again with it."""
    found = contenders(judge)
    again = [
        judge(placed(judge, one.reading)) for one in [one for one in found if one.reading.jumps][:2]
    ]
    return min([*found, *again], key=LENGTH)


def _refitted(account: Account, periods: Sequence[tuple[float, ...]]) -> tuple[list[Floats], int]:
    """Each column's season, now that the changes and outliers are known; and how many waves."""
    judge, reading, seasons, count = account.judge, account.reading, [], 0
    fits = judge.signal.values - reading.residuals(judge.signal)
    for column, level, own in zip(judge.columns, fits, periods, strict=True):
        values = np.where(column.outliers, np.nan, column.values + column.season)
        sample = Sample.of(judge.times, values, column.sds, reading, column.floor)
        season = season_of(sample, own)
        seasons.append(growing(sample, growing(sample, season.at(judge.times), level), judge.times))
        count += len(season.frequencies)
    return seasons, count


def _saving(seasonal: Account, plain: Account) -> float:
    """The nats that the seasons save, with the same outliers and local sds on both sides."""
    judge = seasonal.judge
    whole = Judge(judge.times, [c._replace(values=c.values + c.season) for c in judge.columns])
    without = min(whole(plain.tested.reading).length, walk_length(whole))
    return without - min(seasonal.tested.length, walk_length(judge))


def _shared(periods: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    """The periods of all the columns, with one of each that several have nearly alike."""
    every = sorted({period for own in periods for period in own})
    return tuple(p for before, p in zip([0.0, *every], every, strict=False) if p > 1.02 * before)


def _reviewed(account: Account) -> Account:
    reading = placed(account.judge, account.reading)
    return account._replace(judge=readmitted(account.judge, reading), reading=reading)
