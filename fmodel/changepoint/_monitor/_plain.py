"""The monitor's algorithm, one item at a time, on the model's own statistic.

A *regime* is the items since the last alarm. The *gain* of a cut in it is

    cost(all the items) - cost(those before the cut) - cost(those after it)

where a cost is ``-ll`` at the mle. Each independent part of the model adds its own gain, if it has
enough items on both sides. The *score* is that sum, corrected for short sides and for the parts
that are left out. An alarm is raised when some score passes the threshold. Only a few cuts are kept
as candidates, by holding the regime as a *chain* of pieces:

- With one feature, the best cut is a vertex of the convex hull of the running sums (FOCuS). Each
  side of the hull is a chain whose pieces' means rise, or fall, so about ``2 ln n`` cuts are left.
- Otherwise one chain keeps a geometric grid, which is the coarser the further back it goes.

After an alarm the next regime starts empty. But an alarm that one item raised may be for a spike,
so the old regime then goes on without it. If the stream stays there, that is not told again.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Generic, NamedTuple, TypeAlias

from fmodel._engine import tolerance
from fmodel.changepoint._monitor._parts import estimate
from fmodel.changepoint._monitor._rule import Rule
from fmodel.core import S, Theta, X

REACH = 4
"""The grid keeps a cut until it is this many times as old as the greatest power of two that
divides it. So it has two cuts for each doubling of age."""
_FIRST_REVIEW = 256
DEPTH = 48
"""Noise leaves about ``ln n`` pieces on one side of the hull, but a smooth curve leaves every item.
Past this many, a piece is also pooled with a neighbour that is no longer, which adds ``log2 n``."""


@dataclass(frozen=True)
class Alarm(Generic[Theta]):
    """A change that a monitor has found. Positions count from the stream's first item."""

    at: int
    """The item that raised the alarm."""
    change: int
    """The likeliest first item after the change."""
    before: Theta
    """The estimate from the items of the regime, up to the change."""
    after: Theta
    """The estimate from the items from ``change`` to ``at``, which may be few."""
    gain: float
    """The nats of log-likelihood by which two thetas fit the innovations better than one. If one
    item of a real column raised the alarm, it is how much less likely than usual that item is."""


@dataclass(frozen=True)
class Piece(Generic[S]):
    """The items from one candidate cut to the next."""

    cut: int
    """How many items of the regime come before it. Those that the model skips do not count."""
    position: int
    """Where in the stream it starts."""
    cost_before: float
    s: S


Chain: TypeAlias = tuple[Piece[S], ...]


@dataclass(frozen=True)
class Regime(Generic[S]):
    size: int
    s: S
    cost: float
    chains: tuple[Chain[S], ...]
    """The rising and the falling side of the hull, or the grid. An empty regime has none."""
    start: int = field(default=0, metadata={"since": 3})
    """Where in the stream it takes its first item after an alarm."""
    spike: tuple[int, S] | None = field(default=None, metadata={"since": 3})
    """If it went on after an alarm: its size then, and the statistic of the item that raised it."""
    raised: float | None = field(default=None, metadata={"since": 3})
    """The threshold, while a change has left the noise larger than the filter knows. It comes from
    the regime before, and then from this one whenever its size is a power of two."""

    def waits(self, size: int, items: int) -> bool:
        """Whether at this size it has had fewer than so many items since a spike."""
        return self.spike is not None and size < self.spike[0] + items

    @property
    def review(self) -> int:
        """The size at which a raised threshold is next estimated."""
        return max(1 << self.size.bit_length(), _FIRST_REVIEW) if self.raised else 2**62


class Split(NamedTuple, Generic[S]):
    """A candidate cut, weighed."""

    cut: int
    position: int
    gain: float
    score: float
    before: S
    after: S


def empty_regime(rule: Rule[X, Theta, S]) -> Regime[S]:
    return Regime(0, rule.model.ss([]), 0.0, ())


def regime_of(rule: Rule[X, Theta, S], s: S, size: int, start: int) -> Regime[S]:
    """The regime of some items in which no change is sought, and which end before ``start``."""
    if not size:
        return replace(empty_regime(rule), start=start)
    chains = ((Piece(0, start - size, 0.0, s),),) * _chains(rule, s)
    return Regime(size, s, rule.cost(s, size), chains, start)


def advance(
    rule: Rule[X, Theta, S], regime: Regime[S], position: int, s: S
) -> tuple[Regime[S], Alarm[Theta] | None]:
    """Take in the item at this position, whose statistic is ``s``."""
    larger = grown(rule, regime, position, s)
    found = [] if regime.waits(larger.size, rule.pause) else list(splits(rule, larger))
    best = lone(rule, regime, Split(regime.size, position, 0.0, 0.0, regime.s, s))
    if best is None and any(each.score > (regime.raised or rule.threshold) for each in found):
        best = best_of(found)
    if best is None:
        return reviewed(rule, regime, larger), None
    return restarted(rule, regime, best, larger.size, position, s)


def reviewed(rule: Rule[X, Theta, S], old: Regime[S], new: Regime[S]) -> Regime[S]:
    if new.size < old.review:
        return new
    return replace(new, raised=rule.raised(new.cost, new.size))


def lone(rule: Rule[X, Theta, S], regime: Regime[S], last: Split[S]) -> Split[S] | None:
    """The cut before the last item, if that item alone raises an alarm."""
    if not rule.columns or regime.waits(last.cut, 2 * rule.pause):
        return None
    nats = rule.spike_in(last.before, last.cut, rule.model.merge_ss(last.before, last.after))
    return None if nats is None else last._replace(gain=nats)


def restarted(
    rule: Rule[X, Theta, S],
    old: Regime[S],
    best: Split[S],
    size: int,
    at: int,
    last: S,
) -> tuple[Regime[S], Alarm[Theta] | None]:
    """The regime after a cut has passed in one of this size, and the alarm unless it was told."""
    start, count, spike = at + 1 + rule.lag, size - best.cut, old.spike
    cost = (
        rule.cost(best.before, best.cut) + rule.cost(best.after, count) if rule.is_filtered else 0
    )
    raised, regime = rule.raised(cost, size), replace(empty_regime(rule), start=start)
    soon = 3 + count * (2 if rule.lag else 0.5)  # a filter leaves little of a shift to place it by
    if spike and best.cut - spike[0] <= soon and not rule.differs(spike[1], best.after, count):
        return replace(regime_of(rule, best.after, count, at + 1), raised=raised), None
    recurs = (
        spike
        and not rule.lag
        and count == rule.min_size == 1
        and not rule.differs(spike[1], last, 1)
    )
    if count <= rule.min_size and not recurs:  # what recurs may be part of a new normal
        regime = replace(regime_of(rule, best.before, best.cut, start), spike=(best.cut, last))
    regime = replace(regime, raised=raised)
    both = rule.unfiltered(best.before), rule.unfiltered(best.after)
    before, after = (estimate(rule.original, s, rule.original.merge_ss(*both)) for s in both)
    return regime, Alarm(at, best.position, before, after, best.gain)


def _chains(rule: Rule[X, Theta, S], s: S) -> int:
    return 2 if rule.has_hull and not math.isnan(rule.level(s)) else 1


def grown(rule: Rule[X, Theta, S], regime: Regime[S], position: int, s: S) -> Regime[S]:
    """The regime with one more item, and without the cuts that are no longer candidates."""
    size, whole = regime.size + 1, rule.model.merge_ss(regime.s, s)
    new = Piece(regime.size, position, regime.cost, s)
    old = regime.chains or ((),) * _chains(rule, s)
    if len(old) == 1:
        chains = [pooled(rule, (*old[0], new), lambda cut: size - cut <= REACH * (cut & -cut))]
    else:
        chains = [monotone(rule, (*old[0], new), size, 1), monotone(rule, (*old[1], new), size, -1)]
    return replace(regime, size=size, s=whole, cost=rule.cost(whole, size), chains=tuple(chains))


def monotone(rule: Rule[X, Theta, S], chain: Chain[S], size: int, sign: int) -> Chain[S]:
    """Pool the last piece with those before it, until the levels rise (or fall, for -1)."""
    while len(chain) > 1:
        a, b = chain[-2:]
        crowded = len(chain) > DEPTH and size - b.cut >= b.cut - a.cut
        if not (crowded or sign * rule.level(a.s) >= sign * rule.level(b.s)):
            break
        chain = (*chain[:-2], _joined(rule, a, b))
    return chain


def pooled(rule: Rule[X, Theta, S], chain: Chain[S], keep: Callable[[int], bool]) -> Chain[S]:
    """The chain with only some of its cuts."""
    pieces = [chain[0]]
    for piece in chain[1:]:
        pieces.append(piece if keep(piece.cut) else _joined(rule, pieces.pop(), piece))
    return tuple(pieces)


def _joined(rule: Rule[X, Theta, S], a: Piece[S], b: Piece[S]) -> Piece[S]:
    return Piece(a.cut, a.position, a.cost_before, rule.model.merge_ss(a.s, b.s))


def sides(rule: Rule[X, Theta, S], chain: Chain[S]) -> tuple[list[S], list[S]]:
    """The statistics before and after each cut but the first, which is the regime's beginning."""
    merge, statistics = rule.model.merge_ss, [piece.s for piece in chain]
    after = accumulate(statistics[:0:-1], lambda later, s: merge(s, later))
    return list(accumulate(statistics[:-1], merge)), list(after)[::-1]


def splits(rule: Rule[X, Theta, S], regime: Regime[S]) -> Iterator[Split[S]]:
    """Each candidate that leaves enough items on both sides."""
    whole = rule.fits(regime.s, regime.size, regime.cost)
    for chain in regime.chains:
        for piece, before, after in zip(chain[1:], *sides(rule, chain), strict=True):
            if rule.allows(cut := piece.cut, regime.size):
                fits = (
                    rule.fits(before, cut, piece.cost_before),
                    rule.fits(after, regime.size - cut),
                )
                yield Split(cut, piece.position, *rule.weigh(whole, *fits), before, after)


def best_of(found: Sequence[Split[S]]) -> Split[S]:
    """The earliest of the cuts whose gain is the greatest, rounding aside."""
    most = max(each.gain for each in found)
    least = most - tolerance(most) if most < math.inf else most
    return min((each for each in found if each.gain >= least), key=lambda each: each.cut)
