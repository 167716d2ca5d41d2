"""The screen for ordinary batches: NumPy weighs every candidate at many items at once.

The state between two cuts is a difference of running sums. Those count from the end of the regime
so far, and moments are taken about its mean, so that little is lost in subtracting them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fmodel._engine import MOMENTS, FloatForm, item_states, rows_of, tolerance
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

_FEWEST, _MOST = 256, 2048
"""Items at a time. What follows an alarm is screened in vain, so a young regime takes few."""
_MOST_FIELDS = 2**16  # in the states of those items


class _Weighed(NamedTuple):
    """A column for each item, and a row for each candidate. A cut of 0 stands for none."""

    sizes: Ints
    cuts: Ints
    gains: Floats
    """A layer for each block, as in the next two."""
    shorter: Floats
    """The number of the block's own items on the side that has fewer."""
    whole_costs: Floats
    left: list[list[int]]
    """The cuts of each chain after the last item."""

    def totals(self, rule: Rule[X, Theta, S], gains: Floats) -> tuple[Floats, Floats]:
        """``Rule.weigh`` of every candidate, from these gains of the blocks."""
        enough = self.shorter >= rule.min_size
        judged = np.where(enough, gains, 0.0)
        scores = rule.corrected(judged, np.maximum(self.shorter, rule.min_size)).sum(axis=0)
        if len(rule.parts) > 1:
            dofs = np.einsum("b,bij->ij", rule.block_dofs, enough)
            scores *= rule.scales[dofs.round().astype(np.intp)]
        return judged.sum(axis=0), scores


def screen(
    rule: Rule[X, Theta, S], form: FloatForm[Theta, S], regime: Regime[S], done: int
) -> Screened:
    """Screen some of the form's items, from number ``done`` on."""
    count = min(max(regime.size, _FEWEST), _MOST, max(_MOST_FIELDS // form.width, 16))
    with np.errstate(all="ignore"):
        found = _weighed(rule, rows_of(form, slice(done, done + count)), regime)
        own = np.maximum(found.gains, 0) / TRUST + tolerance(found.whole_costs)
        own[np.isnan(own)] = math.inf
        bounds, scores = found.totals(rule, own)
    flagged = np.flatnonzero((scores > rule.threshold).any(axis=0))
    suspects = (
        Suspect(int(found.sizes[i]), *(own[:, i].tolist() for own in (found.cuts, bounds, scores)))
        for i in flagged
    )
    return Screened(int(found.sizes[-1]), suspects, found.left)


def best_score(rule: Rule[X, Theta, S], form: FloatForm[Theta, S]) -> float:
    """The least threshold at which the form's items, as one regime, raise no alarm."""
    with np.errstate(all="ignore"):
        found = _weighed(rule, form, empty_regime(rule))
        _, scores = found.totals(rule, found.gains)
    return float(scores.max(initial=0, where=np.isfinite(scores)))


def _weighed(rule: Rule[X, Theta, S], form: FloatForm[Theta, S], regime: Regime[S]) -> _Weighed:
    starts = starts_of(rule, regime, form)
    old = Start(*(np.concatenate(parts, axis=-1) for parts in zip(*starts, strict=True)))
    items, first = item_states(form), len(old.cuts)
    centre = _centre(form, old.after[:, 0], items)
    # A point is an old cut, the end of the regime so far, or the end of a new item.
    cuts = np.concatenate([old.cuts, regime.size + np.arange(len(form) + 1)])
    new = _sums(form, items, centre).cumsum(axis=1)
    sums = np.hstack([-_sums(form, old.after, centre), np.zeros((form.width, 1)), new])
    heads = _states(form, sums[:, first:] - sums[:, :1], centre)
    heads = np.hstack([old.before, heads])
    costs, counts = block_costs(form, heads), [fields.start for fields in form.fields]
    costs[:, np.flatnonzero(old.ruled_out)] = math.inf
    if rule.has_hull:
        feature = sums[1 if form.blocks[0].shape == MOMENTS else -1]
        rising = range(len(starts[0].cuts))
        sides = (rising, feature), (range(len(rising), first), -feature)
        chains = [np.array(list(_hull(cuts, total, own, first))) for own, total in sides]
    else:
        chains = [_grid(cuts, first)]
    points = np.concatenate(chains)
    after = _states(form, new[:, None, :] - sums.take(points, axis=1), centre)
    after_costs = block_costs(form, after.reshape(form.width, -1)).reshape(-1, *points.shape)
    whole = costs[:, None, first + 1 :]
    gains = whole - costs.take(points, axis=1) - after_costs
    shorter = np.minimum(heads[counts].take(points, axis=1), after[counts])
    left = [cuts[chain[:, -1]].tolist() for chain in chains]
    return _Weighed(cuts[first + 1 :], cuts[points], gains, shorter, whole, left)


def _hull(cuts: Ints, totals: Floats, old: range, first: int) -> Iterator[Ints]:
    """For each new item, the point at which the last piece starts; then the one before; and so on.

    ``old`` are the points of the chain so far, and those from ``first`` on are new.
    """
    x, y, parents = cuts.tolist(), totals.tolist(), [old[0]] * len(cuts)
    parents[old.start + 1 : old.stop] = old[:-1]
    parents[first], chain = old[-1], list(old)
    for end in range(first + 1, len(x)):
        if x[end] > 1:
            chain.append(end - 1)
        while len(chain) > 1:
            a, b = chain[-2], chain[-1]
            last, previous = x[end] - x[b], x[b] - x[a]
            crowded = len(chain) > DEPTH and last >= previous
            if not (crowded or (y[b] - y[a]) * last >= (y[end] - y[b]) * previous):
                break
            chain.pop()
        parents[end] = chain[-1]
    parent = np.array(parents)
    points = parent[first + 1 :]
    yield points
    while ((points := parent[points]) != old[0]).any():
        yield points


def _grid(cuts: Ints, first: int) -> Ints:
    """For each new item, the points of the latest odd multiples of each power of two."""
    sizes, steps = cuts[first + 1 :], 2 ** np.arange(int(cuts[-1]).bit_length())[:, None]
    latest = ((sizes - 1) // steps - 1 | 1) * steps
    grid = np.concatenate([latest - 2 * k * steps for k in range(REACH // 2)])
    old = cuts[:first].searchsorted(grid)
    return np.where(grid > max(cuts[first] - 1, 0), grid + (first - cuts[first]), old)


def _moments(form: FloatForm[Theta, S]) -> Iterator[tuple[int, slice, slice, Ints, Ints]]:
    """For each block of moments: the fields of its count, means and products, and their pairs."""
    for block, fields in zip(form.blocks, form.fields, strict=True):
        if block.shape == MOMENTS:
            k = block.items.shape[1]
            means = slice(fields.start + 1, fields.start + 1 + k)
            i, j = np.triu_indices(k)
            yield fields.start, means, slice(means.stop, fields.stop), i, j


def _centre(form: FloatForm[Theta, S], whole: Floats, items: Floats) -> Floats:
    """The state whose means the sums are taken about: the regime's, or else the first item's."""
    centre = whole.copy()
    for count, means, *_ in _moments(form):
        if not whole[count]:
            centre[means] = items[means, items[count].argmax()]
    return centre


def _sums(form: FloatForm[Theta, S], states: Floats, centre: Floats) -> Floats:
    """States as plain sums, which can be added and subtracted."""
    sums = states.copy()
    for count, means, products, i, j in _moments(form):
        apart = states[means] - centre[means, None]
        sums[means] = states[count] * apart
        sums[products] += sums[means][i] * apart[j]
    return sums


def _states(form: FloatForm[Theta, S], sums: Floats, centre: Floats) -> Floats:
    """The inverse of ``_sums``, in place."""
    for count, means, products, i, j in _moments(form):
        apart = sums[means] / sums[count]
        sums[products] -= sums[means][i] * apart[j]
        sums[means] = (apart.T + centre[means]).T
    return sums
