"""The working memory of the compiled search: one matrix, the *pool*, with a column for each state.

One matrix makes for few arguments, and the time to compile a call grows with their number.
"""

from typing import NamedTuple

SPARE, OTHER_SPARE, TOTAL, EXPIRY, CUT, BEFORE, STATE = range(7)
"""The rows. ``EXPIRY``, ``CUT`` and ``BEFORE`` are those of ``_pelt.Candidate``, and ``TOTAL`` is
``BEFORE`` plus a cost. The fields of the state start at ``STATE``."""

EMPTY, HEADS = 0, 8
"""A column that stays empty, and the first of the *heads*: a step's items up to each end."""
MOST_GROUPS = 64
BATCH = 8
"""The candidates that are costed at all the ends of a step in one call."""

TIME, TOP, GROUPS, BOUNDS = range(4)
"""The counters: where the next step starts; the column after the last candidate; and the number of
sleeping groups. Group ``g`` starts at column ``counters[BOUNDS + g]``, and so do the candidates
that are awake, if ``g`` is the number of groups."""


class Plan(NamedTuple):
    """The rules of a sweep, and the first column of each part of its pool."""

    penalty: float
    min_size: int
    what: int
    slack: float
    shortest_bound: int
    margin: float
    """A candidate sleeps only when it is this many nats from mattering."""
    most_awake: int
    """The dual test is tried if more are awake."""
    size: int
    """The ends in a step."""
    lag: int
    """The items from a step's start to its first end."""
    lanes: int
    """The steps whose tables are made together."""
    sentries: int
    """They follow the heads, so that one call costs both."""
    table: int
    items: int
    stack: int
    """The candidates, in groups."""
    scratch: int
    """As many columns again."""
