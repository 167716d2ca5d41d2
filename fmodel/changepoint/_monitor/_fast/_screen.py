"""What the screens share: what they start from, what they find, and the way back to statistics."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Generic, NamedTuple

import numpy as np

from fmodel._engine import COST, FloatForm, costs_of
from fmodel.changepoint._monitor._plain import (
    Piece,
    Regime,
    Split,
    best_of,
    lone,
    pooled,
    reviewed,
    sides,
)
from fmodel.changepoint._monitor._rule import Rule
from fmodel.core import Bools, Floats, Ints, S, Theta, X
from fmodel.core._batches import Items

TRUST = 0.999
"""A gain in floating point is taken to be at least this share of the exact one."""


class Start(NamedTuple):
    """One chain of a regime in floating point, with an entry or a column for each cut."""

    cuts: Ints
    after: Floats
    before: Floats
    ruled_out: Bools
    """The cuts of a hull that follow items with no finite cost, such as waiting times of 0. Such a
    cut stays for good, but it gains most at the first item after it, which has been weighed."""


def starts_of(rule: Rule[X, Theta, S], regime: Regime[S], form: FloatForm[Theta, S]) -> list[Start]:
    """An empty regime has the one cut at its beginning."""

    def states(statistics: list[S]) -> Floats:
        return np.column_stack(list(map(form.state, statistics)))

    if not regime.size:
        nothing = np.zeros((form.width, 1))
        return [Start(np.zeros(1, np.int64), nothing, nothing, np.array([False]))] * (
            1 + rule.has_hull
        )
    starts = []
    for chain in regime.chains:
        before, after = sides(rule, chain)
        before, after = [rule.model.ss([]), *before], [regime.s, *after]
        cuts = np.array([piece.cut for piece in chain])
        ruled_out = rule.has_hull & ~np.isfinite([piece.cost_before for piece in chain])
        starts.append(Start(cuts, states(after), states(before), ruled_out))
    return starts


def block_costs(form: FloatForm[Theta, S], states: Floats) -> Floats:
    """The cost of each column, with a row for each block."""
    pairs = zip(form.blocks, form.fields, strict=True)
    return np.array([costs_of(replace(form, blocks=(b,)), states[own], COST) for b, own in pairs])


class Suspect(NamedTuple):
    """A size of the regime at which it may raise an alarm."""

    size: int
    cuts: Sequence[int] = ()
    """There are none if the last item may raise it alone."""
    gains: Sequence[float] = ()
    """For each cut, a bound that its exact gain does not exceed."""
    scores: Sequence[float] = ()
    """The same for its score."""


class Screened(NamedTuple):
    """What a screen found, up to the regime's having this size."""

    size: int
    suspects: Iterable[Suspect]
    cuts: Sequence[Sequence[int]]
    """Those that are left in each chain."""


@dataclass(frozen=True, eq=False)
class Extended(Generic[X, Theta, S]):
    """A regime, and the items that follow it. The model skips none of them."""

    rule: Rule[X, Theta, S]
    regime: Regime[S]
    items: Items[X]
    positions: Ints | range

    def settled(self, size: int, cuts: Sequence[Sequence[int]]) -> Regime[S]:
        """The regime when it has grown to this size, and has these cuts."""
        rule, old = self.rule, self.regime
        bounds = sorted({old.size, size, *(cut for own in cuts for cut in own if cut > old.size)})
        whole, cost, new = old.s, old.cost, []
        for start, stop in pairwise(bounds):
            new.append(Piece(start, self._position(start), cost, self._ss(start, stop)))
            whole = rule.model.merge_ss(whole, new[-1].s)
            cost = rule.cost(whole, stop)
        pairs = zip(old.chains or [()] * len(cuts), cuts, strict=True)
        chains = (pooled(rule, (*chain, *new), set(own).__contains__) for chain, own in pairs)
        return reviewed(
            rule, old, replace(old, size=size, s=whole, cost=cost, chains=tuple(chains))
        )

    def passed(self, suspect: Suspect) -> Split[S] | None:
        """The plain algorithm's decision. It weighs only the cuts that could make a difference."""
        rule, size = self.rule, suspect.size
        threshold = self.regime.raised or rule.threshold
        if self.regime.waits(size, rule.pause):
            return None
        if not suspect.cuts:
            return lone(rule, self.regime, self._split(size - 1, size))
        pairs = zip(suspect.gains, suspect.cuts, strict=True)
        bounds = sorted((pair for pair in pairs if rule.allows(pair[1], size)), reverse=True)
        weighed: dict[int, Split[S]] = {}

        def split(cut: int) -> Split[S]:
            if cut not in weighed:
                weighed[cut] = self._split(cut, size)
            return weighed[cut]

        scores = sorted(zip(suspect.scores, suspect.cuts, strict=True), reverse=True)
        likely = (cut for score, cut in scores if score > threshold and rule.allows(cut, size))
        if not any(split(cut).score > threshold for cut in likely):
            return None
        most = -math.inf
        for bound, cut in bounds:
            if bound >= most:
                most = max(most, split(cut).gain)
        return best_of(list(weighed.values()))

    def _split(self, cut: int, size: int) -> Split[S]:
        rule, old, merge = self.rule, self.regime, self.rule.model.merge_ss
        if cut >= old.size:
            before, after = self._ss(old.size, cut), self._ss(cut, size)
            before, position = merge(old.s, before) if old.size else before, self._position(cut)
        else:
            chain, k = next((c, k) for c in old.chains for k, p in enumerate(c) if p.cut == cut)
            before, position = reduce(merge, (p.s for p in chain[:k])), chain[k].position
            after = reduce(merge, (p.s for p in chain[k:]), self._ss(old.size, size))
        fits = map(rule.fits, (merge(before, after), before, after), (size, cut, size - cut))
        return Split(cut, position, *rule.weigh(*fits), before, after)

    def _position(self, cut: int) -> int:
        return int(self.positions[cut - self.regime.size])

    def _ss(self, start: int, stop: int) -> S:
        s: S = self.rule.model.ss(self.items[start - self.regime.size : stop - self.regime.size])
        return s
