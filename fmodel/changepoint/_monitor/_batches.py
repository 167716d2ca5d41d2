"""Reading a batch: item by item, or through a screen."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from fmodel._engine import worth_compiling
from fmodel.changepoint._monitor._plain import (
    Alarms,
    Piece,
    Regime,
    advance,
    best_split,
    pooled,
    restarted,
    reviewed,
)
from fmodel.changepoint._monitor._rule import Rule
from fmodel.changepoint._monitor._screen import floating, screen, table_of
from fmodel.changepoint._monitor._watched import Feed
from fmodel.core import ItemError
from fmodel.core._batches import without_gaps

_FEW = 8  # items, which take no longer one by one than a screen takes to start
_CANDIDATES = 24  # about as many as a regime has
_HULL_SECONDS = 1e-6  # for each item, in a loop that NumPy cannot take over


def read(rule: Rule, regime: Regime, feed: Feed, batch_size: int) -> tuple[Regime, Alarms]:
    """Take in a feed. The size of the whole batch that it comes from selects the screen."""
    if len(feed.items) <= _FEW or not (floats := floating(rule, feed)):
        return _one_by_one(rule, regime, feed)
    (form, limits), done, alarms = floats, 0, Alarms()
    stops = partial(screen, form, limits)
    seconds = batch_size * (form.seconds(0, _CANDIDATES) + _HULL_SECONDS)
    if worth_compiling(seconds) and (packed := form.packed()):
        from fmodel.changepoint._monitor._kernel import compiled_screen

        stops = partial(compiled_screen, packed, limits)
    while (done := max(done, int(feed.positions.searchsorted(regime.start)))) < len(form):
        old, items = regime, range(done, min(done + regime.room(rule), len(form)))
        table, shift = table_of(rule, form, old), done - old.size
        for size, cuts, is_end in stops(table, old.size, items, old.threshold or rule.threshold):
            done = size + shift
            if is_end:
                regime = reviewed(rule, old, extended(rule, old, feed, shift, size, cuts))
            elif best := best_split(rule, trial := _trial(rule, old, feed, shift, size, cuts[0])):
                regime, found = restarted(rule, trial, best, int(feed.positions[done - 1]))
                alarms += found
                break
    return regime, alarms


def extended(
    rule: Rule, old: Regime, feed: Feed, shift: int, size: int, cuts: Sequence[Sequence[int]]
) -> Regime:
    """The regime at this size, with these cuts in each chain. Its item i is ``i + shift`` here."""
    bounds = sorted({old.size, size, *(cut for own in cuts for cut in own if cut > old.size)})
    whole, cost, new = old.s, old.cost, []
    for (start, stop), s in zip(pairwise(bounds), _runs(rule, feed, shift, bounds), strict=True):
        new.append(Piece(start, int(feed.positions[start + shift]), cost, s))
        whole = rule.merge(whole, s) if start else s
        cost = rule.checked_cost(whole, stop)
    pairs = zip(old.chains or [()] * len(cuts), cuts, strict=False)
    chains = tuple(pooled(rule, (*chain, *new), set(own).__contains__) for chain, own in pairs)
    return Regime(size, whole, cost, chains, old.start, old.spike, old.threshold)


def _runs(rule: Rule, feed: Feed, shift: int, bounds: Sequence[int]) -> list[object]:
    """The statistic from each bound to the next. A family can make them in one pass."""
    first, *ends = (bound + shift for bound in bounds)
    if rule.form is None or rule.form.runs is None or rule.parts[0].path:
        return [rule.ss(feed, start, stop) for start, stop in pairwise([first, *ends])]
    return rule.form.runs(feed.items[first : ends[-1]], [end - first for end in ends])


def _trial(
    rule: Rule, old: Regime, feed: Feed, shift: int, size: int, cuts: Sequence[int]
) -> Regime:
    """The regime with only the cuts that may pass. The grid's last item could be a spike."""
    if not rule.has_hull:
        return extended(rule, old, feed, shift, size, [[*cuts, size - 1]])
    falling = [piece.cut for chain in old.chains[1:] for piece in chain if piece.cut in cuts]
    return extended(rule, old, feed, shift, size, [cuts, falling] if falling else [cuts])


def _one_by_one(rule: Rule, regime: Regime, feed: Feed) -> tuple[Regime, Alarms]:
    alarms = Alarms()
    for i, position in enumerate(feed.positions.tolist()):
        try:
            s = rule.ss(feed, i, i + 1)
            if rule.form is None and rule.cost(rule.merge(regime.s, s), 1) == -math.inf:
                without_gaps(feed.items[i : i + 1])  # a NaN would spoil a user's statistic for good
            if position >= regime.start:
                regime, found = advance(rule, regime, position, s)
                alarms += found
        except ItemError as error:
            raise error.at(i) from None
        except Exception as error:
            error.add_note(f"raised at index {position} of the stream")
            raise
    return regime, alarms
