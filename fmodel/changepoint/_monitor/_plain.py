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
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, NamedTuple, TypeAlias

from fmodel._engine import tolerance
from fmodel.changepoint._monitor._parts import estimate
from fmodel.changepoint._monitor._rule import Rule
from fmodel.core import S, Theta, X

REACH = 4
"""The grid keeps a cut until it is this many times as old as the greatest power of two that
divides it. So it has two cuts for each doubling of age."""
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
    """The estimate from the items since the last alarm, up to the change."""
    after: Theta
    """The estimate from the items from ``change`` to ``at``, which may be few."""
    gain: float
    """The nats of log-likelihood by which two thetas fit these items better than one, in the parts
    of the model that have enough items on both sides."""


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


def advance(
    rule: Rule[X, Theta, S], regime: Regime[S], position: int, s: S
) -> tuple[Regime[S], Alarm[Theta] | None]:
    """Take in the item at this position, whose statistic is ``s``."""
    regime = grown(rule, regime, position, s)
    found = list(splits(rule, regime))
    if not any(each.score > rule.threshold for each in found):
        return regime, None
    return empty_regime(rule), alarm_of(rule, position, best_of(found))


def grown(rule: Rule[X, Theta, S], regime: Regime[S], position: int, s: S) -> Regime[S]:
    """The regime with one more item, and without the cuts that are no longer candidates."""
    size, whole = regime.size + 1, rule.model.merge_ss(regime.s, s)
    new = Piece(regime.size, position, regime.cost, s)
    old = regime.chains or ((),) * (2 if rule.has_hull and not math.isnan(rule.level(s)) else 1)
    if len(old) == 1:
        chains = [pooled(rule, (*old[0], new), lambda cut: size - cut <= REACH * (cut & -cut))]
    else:
        chains = [monotone(rule, (*old[0], new), size, 1), monotone(rule, (*old[1], new), size, -1)]
    return Regime(size, whole, rule.cost(whole, size), tuple(chains))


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


def alarm_of(rule: Rule[X, Theta, S], at: int, best: Split[S]) -> Alarm[Theta]:
    whole = rule.model.merge_ss(best.before, best.after)
    before, after = (estimate(rule.model, side, whole) for side in (best.before, best.after))
    return Alarm(at, best.position, before, after, best.gain)
