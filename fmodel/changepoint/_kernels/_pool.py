"""The working memory of the compiled search.

A *candidate* is a cut at which the last segment may start. It is a column of a matrix: the state
of the items since that cut, and then the three rows below.
"""

from typing import NamedTuple

import numpy as np

from fmodel.core import Floats, Ints

BEFORE, CUT, EXPIRY = -3, -2, -1
"""The cost of reaching the cut; the cut; and the last step at which the candidate is needed."""

FIRST = 64
"""The column of the first awake candidate. The sentry of group ``g`` is at ``FIRST - 1 - g``."""

STEP, STOP, GROUPS, FAULT = range(4)
"""``Pool.counters``: the items seen, the column after the last awake candidate, the number of
groups, and the cut of a candidate whose cost is no number (or -1)."""


class Rules(NamedTuple):
    """What stays the same throughout a sweep."""

    penalty: float
    min_size: int
    what: int
    """``COST`` or ``MESSAGE``."""
    slack: float
    """How much more a late start can save on stating theta than the pruning tests allow for."""
    margin: float
    """A candidate goes to sleep when it is this many nats behind the best."""
    period: int
    """The steps from one round of pruning to the next."""


class Pool(NamedTuple):
    """Two matrices of candidates, and room to work on as many."""

    awake: Floats
    stack: Floats
    """The sleeping groups, each with its states as they were when it went to sleep."""
    bounds: Ints
    """Group ``g`` has the columns of ``stack`` from ``bounds[g]`` to ``bounds[g + 1]``."""
    counters: Ints
    scratch: Floats
    picks: Ints
    totals: Floats
    probes: Floats
    weights: Floats
    spare: Floats

    @property
    def capacity(self) -> int:
        return len(self.totals)


def pool_bytes(width: int, capacity: int) -> int:
    return 8 * (3 * width + 12) * capacity


def new_pool(width: int, capacity: int) -> Pool:
    awake, stack, scratch = (np.zeros((width + extra, capacity)) for extra in (3, 3, 1))
    bounds, counters = np.zeros(FIRST + 1, dtype=np.int64), np.array([0, FIRST, 0, -1], np.int64)
    picks = np.zeros(capacity, dtype=np.int64)
    return Pool(awake, stack, bounds, counters, scratch, picks, *np.zeros((4, capacity)))


def enlarged(pool: Pool, capacity: int) -> Pool:
    larger = new_pool(len(pool.scratch) - 1, capacity)
    awake, asleep = pool.counters[STOP], pool.bounds[pool.counters[GROUPS]]
    larger.awake[:, :awake] = pool.awake[:, :awake]
    larger.stack[:, :asleep] = pool.stack[:, :asleep]
    return larger._replace(bounds=pool.bounds, counters=pool.counters)
