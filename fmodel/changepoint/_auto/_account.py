"""The method in outline: read the series, then add each season that makes the account shorter."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fmodel.changepoint._auto._choice import contenders
from fmodel.changepoint._auto._constants import CAUTION
from fmodel.changepoint._auto._criterion import Judge, Judged, Reading
from fmodel.changepoint._auto._periods import (
    distinct,
    is_doubtful,
    is_switching,
    is_week,
    periods_of,
)
from fmodel.changepoint._auto._review import (
    placed,
    readmitted,
    with_segment_sds,
    without_lone_items,
)
from fmodel.changepoint._auto._seasons import first_season, refitted_season
from fmodel.changepoint._auto._spread import Column, bare, measured
from fmodel.changepoint._auto._wandering import turns, walk_length, wanders
from fmodel.core import Floats


class Account(NamedTuple):
    """A reading, with the columns as it sees them: less their seasons, and with their outliers."""

    judge: Judge
    tested: Judged
    wanders: bool
    reading: Reading
    """The tested one, or the turns if the series wanders."""
    periods: tuple[float, ...] = ()
    waves: int = 0


def account_of(
    times: Floats,
    values: Sequence[Floats],
    given: tuple[float, ...] | None,
    progress: Callable[[float], None],
) -> Account:
    """The best account of these columns. ``progress`` is told the share that is done."""
    columns = list(map(bare, values))
    account = _seasonal(times, columns, given) if given else _read(times, columns)
    progress(1 / 3)
    found = distinct([p for c in columns if given is None for p in periods_of(times, c)])
    for done, period in enumerate(sorted(found)):
        progress((1 + 2 * done / len(found)) / 3)
        account = _with_season(account, columns, period)
    reading = placed(account.judge, account.reading)
    return account._replace(judge=readmitted(account.judge, reading), reading=reading)


def _read(times: Floats, columns: Sequence[Column]) -> Account:
    """The shortest reading of the columns, or their turns if they wander."""
    judge = Judge(times, [measured(times, column) for column in columns])
    best = contenders(judge)[0]
    for look_again in (with_segment_sds, without_lone_items):
        if (other := look_again(judge, best.reading)) is not judge:
            judge, best = other, contenders(other)[0]
    adrift = wanders(judge, best)
    return Account(judge, best, adrift, turns(judge) if adrift else best.reading)


def _with_season(old: Account, columns: Sequence[Column], period: float) -> Account:
    """With one more season if that is better. A week of days is one, however square it is."""
    week = is_week(period, old.periods, old.judge.times)
    if not week and is_switching(period, old.judge, old.reading):
        return old
    new = _seasonal(old.judge.times, columns, (*old.periods, period))
    return new if new.waves > old.waves and (week or _repays(new, old)) else old


def _seasonal(times: Floats, columns: Sequence[Column], periods: tuple[float, ...]) -> Account:
    """Fit the seasons, read what they leave, and do both again now that the changes are known."""
    first = _read(times, [c.less(first_season(times, c, periods)) for c in columns])
    columns = first.judge.columns
    fits = [refitted_season(times, c, first.reading, periods) for c in columns]
    second = _read(times, [c.less(season) for c, (season, _) in zip(columns, fits, strict=True)])
    return second._replace(periods=periods, waves=sum(waves for _, waves in fits))


def _repays(new: Account, old: Account) -> bool:
    """Whether the last season saves its price, with the same outliers and sds on both sides.

    Almost any curve has a few cycles of something. So such a season counts only if the rest does
    not wander.
    """
    judge, pairs = new.judge, zip(new.judge.columns, old.judge.columns, strict=True)
    if new.wanders and is_doubtful(new.periods[-1], judge.times):
        return False
    rival = Judge(judge.times, [ours.less(theirs.season) for ours, theirs in pairs])
    before = min(rival(old.tested.reading).length, walk_length(rival))
    price = (new.waves - old.waves + 1) * math.log(judge.n * len(judge.columns)) + CAUTION
    return min(new.tested.length, walk_length(judge)) + price < before
