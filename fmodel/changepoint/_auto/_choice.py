"""The shortest reading of a series: searches propose, and a criterion chooses."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Protocol

import numpy as np

from fmodel.changepoint._auto._constants import FINALISTS, LONG, ROUNDS
from fmodel.changepoint._auto._criterion import (
    Judged,
    Reading,
    levels,
    lines_that_bend,
    lines_with_jumps,
)
from fmodel.changepoint._auto._lines import Signal
from fmodel.changepoint._auto._search import proposals, refined

_LENGTH = attrgetter("length")


class Chooser(Protocol):
    """A criterion, with the prices at which a search of its ``signal`` agrees with it."""

    @property
    def signal(self) -> Signal: ...
    @property
    def n(self) -> int: ...
    @property
    def least_gain(self) -> float: ...
    @property
    def jump_price(self) -> float: ...
    def __call__(self, reading: Reading, /) -> Judged: ...


def contenders(judge: Chooser) -> list[Judged]:
    """The readings with no change, and the best few with changes, refined; the shortest first."""
    plausible = (r for r in _readings(judge) if r.parameters <= max(judge.n / 2, 1))
    judged = sorted(map(judge, plausible), key=_LENGTH)
    uncut = [one for one in judged if not len(one.reading.cuts)]
    cut = [one for one in judged if len(one.reading.cuts)]
    finalists = cut[: FINALISTS if judge.n <= LONG else 1]
    return sorted([*uncut, *(_settled(judge, one) for one in finalists)], key=_LENGTH)


def _readings(judge: Chooser) -> Iterator[Reading]:
    yield from map(levels, proposals(judge.signal.with_trend(False), judge.least_gain / 2))
    for cuts in proposals(judge.signal, judge.least_gain / 2):
        yield lines_with_jumps(cuts)
        if len(cuts):
            yield lines_that_bend(cuts)


def _settled(judge: Chooser, now: Judged) -> Judged:
    """Move the cuts until they stay, and drop each that does not repay its price by itself."""
    for _ in range(ROUNDS):
        trend, cuts, bends = now.reading
        signal = judge.signal.with_trend(trend).noisier(now.variances)
        moved = Reading(trend, *refined(signal, cuts, judge.least_gain, trend * judge.jump_price))
        if np.array_equal(moved.cuts, cuts) and np.array_equal(moved.bends, bends):
            break
        now = judge(moved)
    return now
