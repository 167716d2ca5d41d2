"""The monitor's algorithm, one item at a time, on the model's own statistic.

A *regime* is the items since the last alarm. The *gain* of a cut in it is

    cost(all the items) - cost(those before the cut) - cost(those after it)

where a cost is ``-ll`` at the mle. Each independent part of the model adds its own gain, if it has
enough items on both sides. The *score* is that sum, corrected for short sides. An alarm is raised
when some score passes the threshold. Only a few cuts are kept as candidates, by holding the regime
as a *chain* of pieces:

- With one feature, the best cut is a vertex of the convex hull of the running sums (FOCuS). Each
  side of the hull is a chain whose pieces' means rise, or fall, so about ``2 ln n`` cuts are left.
- Otherwise one chain keeps a geometric grid, which is the coarser the further back it goes.

After an alarm the next regime starts empty. But an alarm that one item raised may be for a spike,
so the old regime then goes on without it. If the stream stays there, that is not told again.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeAlias

from fmodel._engine import tolerance
from fmodel.changepoint._monitor._parts import estimate
from fmodel.changepoint._monitor._rule import Rule
from fmodel.core import Theta

REACH = 4
"""The grid keeps a cut until it is this many times as old as the greatest power of two that
divides it. So it has two cuts for each doubling of age."""
DEPTH = 48
"""Noise leaves about ``ln n`` pieces on one side of the hull, but a smooth curve leaves every item.
Past this many, a piece is also pooled with a neighbour that is no longer, which adds ``log2 n``."""
_SOON, _LATE = 256, 2048  # items, at the first review of a regime's own threshold or the usual one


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


Alarms: TypeAlias = list[Alarm[Any]]


class Piece(NamedTuple):
    """The items from one candidate cut to the next."""

    cut: int
    """How many items of the regime come before it. Those that the model skips do not count."""
    position: int
    """Where in the stream it starts."""
    cost_before: float
    s: object


Chain: TypeAlias = tuple[Piece, ...]


@dataclass(frozen=True)
class Regime:
    size: int
    s: object
    cost: float
    chains: tuple[Chain, ...]
    """The rising and the falling side of the hull, or the grid. An empty regime has none."""
    start: int = field(default=0, metadata={"since": 3})
    """Where in the stream it takes its first item after an alarm."""
    spike: tuple[int, object] | None = field(default=None, metadata={"since": 3})
    """If it went on after an alarm: its size then, and the statistic of the item that raised it."""
    threshold: float | None = field(default=None, metadata={"since": 3})
    """Its own, if any. It comes from the regime before, and then from this one as it doubles."""

    def room(self, rule: Rule) -> int:
        """The items until its threshold is next reviewed."""
        first = _SOON if self.threshold else _LATE if rule.may_idle else 2**62
        return max(1 << self.size.bit_length(), first) - self.size


class Split(NamedTuple):
    """A candidate cut, weighed."""

    cut: int
    position: int
    gain: float
    before: object
    after: object


def regime_of(rule: Rule, s: object, size: int, start: int) -> Regime:
    """The regime of some items in which no change is sought, and which end before ``start``."""
    chains = ((Piece(0, start - size, 0.0, s),),) * _chains(rule, s) if size else ()
    return Regime(size, s, rule.cost(s, size) if size else 0.0, chains, start)


def advance(rule: Rule, regime: Regime, position: int, s: object) -> tuple[Regime, Alarms]:
    """Take in the item at this position, whose statistic is ``s``."""
    larger = grown(rule, regime, position, s)
    best = None if _is_calm(rule, regime, larger) else best_split(rule, larger)
    return restarted(rule, larger, best, position) if best else (reviewed(rule, regime, larger), [])


def grown(rule: Rule, regime: Regime, position: int, s: object) -> Regime:
    """The regime with one more item, and without the cuts that are no longer candidates."""
    size, whole = regime.size + 1, rule.merge(regime.s, s)
    new = Piece(regime.size, position, regime.cost, s)
    old = regime.chains or ((),) * _chains(rule, s)
    if len(old) == 1:
        chains = [pooled(rule, (*old[0], new), lambda cut: size - cut <= REACH * (cut & -cut))]
    else:
        chains = [monotone(rule, (*old[0], new), size, 1), monotone(rule, (*old[1], new), size, -1)]
    cost = rule.checked_cost(whole, size)
    return replace(regime, size=size, s=whole, cost=cost, chains=tuple(chains))


def _chains(rule: Rule, s: object) -> int:
    return 2 if rule.has_hull and not math.isnan(rule.level(s)) else 1


def monotone(rule: Rule, chain: Chain, size: int, sign: int) -> Chain:
    """Pool the last piece with those before it, until the levels rise (or fall, for -1)."""
    while len(chain) > 1:
        a, b = chain[-2:]
        crowded = len(chain) > DEPTH and size - b.cut >= b.cut - a.cut
        if not (crowded or sign * rule.level(a.s) >= sign * rule.level(b.s)):
            break
        chain = (*chain[:-2], a._replace(s=rule.merge(a.s, b.s)))
    return chain


def pooled(rule: Rule, chain: Chain, keep: Callable[[int], bool]) -> Chain:
    """The chain with only some of its cuts."""
    pieces = [chain[0]]
    for piece in chain[1:]:
        if keep(piece.cut):
            pieces.append(piece)
        else:
            pieces[-1] = pieces[-1]._replace(s=rule.merge(pieces[-1].s, piece.s))
    return tuple(pieces)


def sides(rule: Rule, chain: Chain) -> Iterator[tuple[Piece, object, object]]:
    """Each piece but the first, with the statistics before and after its cut."""
    befores = accumulate((piece.s for piece in chain[:-1]), rule.merge)
    return zip(chain[1:], befores, list(_afters(rule, chain))[::-1], strict=True)


def _afters(rule: Rule, chain: Chain) -> Iterator[object]:
    return accumulate((piece.s for piece in chain[:0:-1]), lambda later, s: rule.merge(s, later))


def _is_calm(rule: Rule, old: Regime, new: Regime) -> bool:
    """A short cut for most items. No score exceeds the whole gain, whose first costs are known."""
    least = new.cost - (new.threshold or rule.threshold)
    for chain in new.chains:
        for piece, after in zip(chain[:0:-1], _afters(rule, chain), strict=True):
            enough = min(piece.cut, count := new.size - piece.cut) >= rule.min_size
            if enough and not piece.cost_before + rule.cost(after, count) > least > -math.inf:
                return False
    return not rule.spike_in(old.s, old.size, new.s)


def splits(rule: Rule, regime: Regime) -> Iterator[tuple[float, Split]]:
    """Each candidate, with its score."""
    whole, size = rule.fits(regime.s, regime.size, regime.cost), regime.size
    for chain in regime.chains:
        for (cut, position, cost, _), before, after in sides(rule, chain):
            gain = score = 0.0
            if rule.min_size <= cut <= size - rule.min_size:
                fits = rule.fits(before, cut, cost), rule.fits(after, size - cut)
                gain, score = rule.weigh(whole, *fits)
            yield score, Split(cut, position, gain, before, after)


def best_split(rule: Rule, regime: Regime) -> Split | None:
    """The cut before a lone item that raises an alarm, or else the best of the cuts that pass."""
    since = regime.size - regime.spike[0] if regime.spike else math.inf
    pause = rule.min_size + 3 if rule.min_size > 1 else 0  # to tell if the stream stays at a spike
    if since < pause or not (found := list(splits(rule, regime))):
        return None
    last = found[-1][1]
    if (
        rule.columns
        and since > 2 * pause
        and (nats := rule.spike_in(last.before, last.cut, regime.s))
    ):
        return last._replace(gain=nats)
    passed = [split for score, split in found if score > (regime.threshold or rule.threshold)]
    most = max((split.gain for split in passed), default=math.inf)
    least = most - tolerance(most) if most < math.inf else most  # the earliest wins a tie
    return min((own for own in passed if own.gain >= least), key=lambda own: own.cut, default=None)


def reviewed(rule: Rule, old: Regime, new: Regime) -> Regime:
    due = new.size - old.size == old.room(rule)
    return replace(new, threshold=rule.own_threshold((new.s, new.size))) if due else new


def restarted(rule: Rule, old: Regime, best: Split, at: int) -> tuple[Regime, Alarms]:
    """The regime after a cut has passed, and the alarm unless it was told already."""
    start, count, spike = at + 1 + rule.lag, old.size - best.cut, old.spike
    threshold = rule.own_threshold((best.before, best.cut), (best.after, count))
    soon = 3 + count * (2 if rule.lag else 0.5)  # a filter leaves little of a shift to place it by
    if spike and best.cut - spike[0] <= soon and not rule.differs(spike[1], best.after, count):
        return replace(regime_of(rule, best.after, count, at + 1), threshold=threshold), []
    regime = Regime(0, rule.empty, 0.0, (), start, None, threshold)
    if count <= rule.min_size:
        last = best.after if count == 1 else old.chains[0][-1].s
        # What recurs may be part of a new normal.
        if not spike or rule.lag or rule.min_size > 1 or rule.differs(spike[1], last, 1):
            kept = regime_of(rule, best.before, best.cut, start)
            regime = replace(kept, spike=(best.cut, last), threshold=threshold)
    statistics = map(rule.unfiltered, (best.before, best.after))
    before, after = (estimate(rule.model, s, rule.unfiltered(old.s)) for s in statistics)
    return regime, [Alarm(at, best.position, before, after, best.gain)]
