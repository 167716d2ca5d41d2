"""The screen for ordinary batches: NumPy weighs every candidate at many items at once.

A cut is a candidate for a run of consecutive items, its *life*. The states after it are a scan of
those items, and cuts whose lives are about as long are scanned together.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fmodel._engine import MOMENTS, FloatForm, item_states, merged, rows_of, scanned, tolerance
from fmodel.changepoint._monitor._fast._screen import (
    TRUST,
    Screened,
    Start,
    Suspect,
    block_costs,
    starts_of,
)
from fmodel.changepoint._monitor._plain import DEPTH, REACH, Regime, empty_regime
from fmodel.changepoint._monitor._rule import Rule
from fmodel.core import Floats, Ints, S, Theta, X

_FEWEST, MOST = 256, 4096
"""Items at a time. What follows an alarm is screened in vain, so a young regime takes few."""
_MOST_FIELDS = 2**16  # in the states of those items


class _Weighed(NamedTuple):
    """An entry for each candidate at each item."""

    sizes: Ints
    cuts: Ints
    gains: Floats
    """A row for each block, as in the next two."""
    shorter: Floats
    """The number of the block's own items on the side that has fewer."""
    whole_costs: Floats

    def totals(self, rule: Rule[X, Theta, S], gains: Floats) -> tuple[Floats, Floats]:
        """``Rule.weigh`` of every entry, from these gains of the blocks."""
        enough = self.shorter >= rule.min_size
        judged = np.where(enough, gains, 0.0)
        scores = rule.corrected(judged, np.maximum(self.shorter, rule.min_size)).sum(axis=0)
        if len(rule.parts) > 1:
            scores *= rule.scales[(rule.block_dofs @ enough).round().astype(np.intp)]
        return judged.sum(axis=0), scores


@np.errstate(all="ignore")
def screen(
    rule: Rule[X, Theta, S],
    form: FloatForm[Theta, S],
    regime: Regime[S],
    done: int,
    stops: Iterator[int],
) -> Screened:
    """Screen some of the form's items, from number ``done`` on, up to the first stop at most."""
    most = next(stops) - regime.size
    count = min(max(regime.size, _FEWEST), MOST, most, max(_MOST_FIELDS // form.width, 16))
    found, left = _weighed(rule, form := rows_of(form, slice(done, done + count)), regime)
    own = np.maximum(found.gains, 0) / TRUST + tolerance(found.whole_costs)
    own[np.isnan(own)] = math.inf
    bounds, scores = found.totals(rule, own)
    suspects = (
        Suspect(size, *(own[found.sizes == size].tolist() for own in (found.cuts, bounds, scores)))
        for size in np.unique(found.sizes[scores > (regime.raised or rule.threshold)]).tolist()
    )
    return Screened(regime.size + len(form), suspects, left)


@np.errstate(all="ignore")
def best_score(rule: Rule[X, Theta, S], form: FloatForm[Theta, S]) -> float:
    """The least threshold at which the form's items, as one regime, raise no alarm."""
    found, _ = _weighed(rule, form, empty_regime(rule))
    _, scores = found.totals(rule, found.gains)
    return float(scores.max(initial=0, where=np.isfinite(scores)))


def _weighed(
    rule: Rule[X, Theta, S], form: FloatForm[Theta, S], regime: Regime[S]
) -> tuple[_Weighed, list[list[int]]]:
    """The candidates at each of the form's items, and the cuts that are left in each chain."""
    starts, items = starts_of(rule, regime, form), item_states(form)
    old = Start(*(np.concatenate(parts, axis=-1) for parts in zip(*starts, strict=True)))
    # A point is an old cut, or the cut before a new item, or the end.
    first, end = len(old.cuts), regime.size + len(form)
    cuts = np.append(old.cuts, np.arange(regime.size, end + 1))
    heads = np.hstack([old.before, scanned(form, np.hstack([old.after[:, :1], items]))])
    costs, counts = block_costs(form, heads), [fields.start for fields in form.fields]
    costs[:, np.flatnonzero(old.ruled_out)] = math.inf
    if rule.has_hull:
        has_means = form.blocks[0].shape == MOMENTS
        sums = heads[0] * (heads[1] - heads[1, first + 1]) if has_means else heads[-1]
        rising = range(len(starts[0].cuts))
        sides = (rising, sums), (range(len(rising), first), -sums)
        lasts = [_hull(cuts, totals, own, first) for own, totals in sides]
    else:
        lasts = [np.minimum(cuts + REACH * (cuts & -cuts), end)]
        lasts[0][-1] = 0
    lives = np.maximum.reduce(lasts) - np.maximum(cuts, regime.size)
    points, ends, after = map(np.hstack, zip(*_lived(form, items, old.after, lives), strict=True))
    whole = costs.take(first + ends, axis=1)
    gains = whole - costs.take(points, axis=1) - block_costs(form, after)
    shorter = np.minimum(heads[counts].take(points, axis=1), after[counts])
    found = _Weighed(regime.size + ends, cuts[points], gains, shorter, whole)
    return found, [cuts[last == end].tolist() for last in lasts]


def _lived(
    form: FloatForm[Theta, S], items: Floats, old: Floats, lives: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Points, numbers of new items so far, and the states from the one to the other."""
    first, size = old.shape[1], items.shape[1]
    points, last = np.nonzero(np.arange(size) < lives[:first, None])
    yield points, last + 1, merged(form, old.take(points, 1), scanned(form, items).take(last, 1))
    ranks = np.frexp(np.maximum(lives[first:], 1) - 1)[1]
    for rank in np.unique(ranks).tolist():
        births = np.flatnonzero(ranks == rank)
        own = lives[first + births, None]
        ages = np.arange(max(own.max(), 1))
        states = scanned(form, items.take(places := births[:, None] + ages, 1, mode="clip"))
        alive = np.flatnonzero(ages < own)
        after = states.reshape(form.width, -1).take(alive, 1)
        yield first + births[alive // len(ages)], places.take(alive) + 1, after


def _hull(cuts: Ints, totals: Floats, old: range, first: int) -> Ints:
    """For each point, the last size of the regime at which it is on one side of the hull, or 0.

    ``old`` are the points of the chain so far, and those from ``first`` on are new.
    """
    x, y, lasts, chain = cuts.tolist(), totals.tolist(), [0] * len(cuts), list(old)
    for end in range(first + 1, len(x)):
        if x[end] > 1:
            chain.append(end - 1)
        while len(chain) > 1:
            a, b = chain[-2], chain[-1]
            last, previous = x[end] - x[b], x[b] - x[a]
            crowded = len(chain) > DEPTH and last >= previous
            if not (crowded or (y[b] - y[a]) * last >= (y[end] - y[b]) * previous):
                break
            lasts[chain.pop()] = x[end] - 1
    found = np.array(lasts)
    found[chain[1:]] = x[-1]
    return found
