"""How a monitor judges a cut or a single item, and how much either must gain.

For independent items that follow the model, twice the gain of one cut is chi-squared. Neighbouring
cuts and items give much the same gain, so each item amounts to only a few independent tests.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from numbers import Real
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from fmodel._engine import MOMENTS, UNFIT
from fmodel.changepoint._monitor._parts import Fit, Part
from fmodel.changepoint._monitor._watched import Form, Watched
from fmodel.core import (
    CapabilityError,
    Floats,
    SmallSample,
    describe,
    means_of,
    small_sample_of,
    width_of,
)
from fmodel.core._display import parameters

Nats = TypeVar("Nats", float, Floats)

_AIM = 1.25
"""The mean run to a false alarm that a threshold is set for, as a share of what was asked. The
threshold is approximate, and too many false alarms do more harm than a slightly later true one."""
_HULL_TESTS, _GRID_TESTS = 0.6, 0.52
"""Independent tests per item, for each nat of ``ln false_alarm_every``: a longer run holds cuts of
more ages. They are fitted to simulated Gaussian means of 1 to 8 dimensions."""
_SKEW = 3
"""With one feature, the tests grow by this share for each unit of Bartlett's constant: a single
item near 0 gains much under a fitted scale. It is fitted to waiting times and to variances."""
_SPARSE = -0.6
"""The tests go as this power of the number of labels: a side with fewer items than there are labels
can gain little. It is fitted to 3 to 20 labels."""
_BUSY, _RARITY = {"counts": 0.8, "labels": 0.35}, 0.31
"""Items that cost under so many nats are mostly the same, so few cuts gain by chance. The tests go
as twice this power of the shortfall. They are fitted to simulated rates of 0.001 to 0.3."""


def surprise(n: Nats, before: Nats, after: Nats) -> Nats:
    """What one more item adds to the cost of ``n``, beyond their mean.

    The first factor makes its chance under a fitted spread about what it is under a known one.
    """
    return (n - 1) / (n + 1) * (after - before - before / n)


@dataclass(frozen=True, eq=False)
class Rule(Watched):
    every: float
    """The mean run to a false alarm that was asked for."""
    threshold: float = math.inf

    @cached_property
    def form(self) -> Form | None:
        """The first part's float form of no items, if every part has one."""
        return next((form for _, form, _ in self.forms(self.nothing)), None)

    @cached_property
    def has_hull(self) -> bool:
        forms = self.forms(self.nothing)
        features = [block.items.shape[1] for _, form, _ in forms for block in form.blocks]
        return self.model.dof == len(self.parts) == 1 and features in ([], [1])

    @cached_property
    def columns(self) -> set[Part]:
        """The real columns whose single items are judged.

        A cut needs several items, and its threshold allows for all the parameters. So it would miss
        a step in one slow column, which shows in just one innovation. The hull needs no such help.
        """
        scalars = (self.parts[c.number] for c in self.noise.channels if not width_of(c.model))
        return set() if self.has_hull else {*scalars, *(part for *_, part in self.marginals)}

    @cached_property
    def spike(self) -> float:
        """The ``surprise`` that raises an alarm. The columns share half of the false ones."""
        return (NormalDist().inv_cdf(1 / (4 * self.every * len(self.columns))) ** 2 - 1) / 2

    @cached_property
    def cuts_every(self) -> float:
        """The mean run to a false alarm from a cut that the threshold is set for.

        Shrunk columns, and those with light tails, use little of their share. Only resampling is
        sure enough to take it over.
        """
        filters = (f for own in self.noise.channels for f in own.filters)
        spare = self.noise.is_resampled * sum(f.is_heavy or f.is_light for f in filters)
        return _AIM * self.every * (2 - spare / len(self.columns) if self.columns else 1)

    @cached_property
    def lag(self) -> int:
        """The items after an alarm that are skipped, since their innovations still echo it."""
        return max((f.lag for own in self.filtered for f in own.filters), default=0)

    @cached_property
    def small_sample(self) -> SmallSample:
        """That of the most demanding part. The hull holds the greatest gain, so it needs none."""
        counted = all(part.is_counted for part in self.parts)
        models = [part.model for part in self.parts] if counted else [self.model]
        return SmallSample() if self.has_hull else max(map(small_sample_of, models))

    @cached_property
    def min_size(self) -> int:
        """The fewest items that a part needs on each side. No correction tames a gain on fewer."""
        return 2 * self.small_sample.saturated + 1

    def fits(self, s: object, size: int, cost: float | None = None) -> list[Fit]:
        """Each part's share of some items. If the model is one part, a known cost serves for it."""
        return [part.fit(s, size, cost if len(self.parts) == 1 else None) for part in self.parts]

    def cost(self, s: object, size: int) -> float:
        """``-ll`` at the mle, or ``-inf`` if some part has no finite cost."""
        total = 0.0
        for part in self.parts:
            total += part.fit(s, size).cost
        return -math.inf if math.isnan(total) else total

    def checked_cost(self, s: object, size: int) -> float:
        """That of a whole regime. If a long one has none, this brings the cause to light."""
        if (cost := self.cost(s, size)) == -math.inf:
            for part in self.parts:
                part.check(part.fit(s, size))
        return cost

    def weigh(self, *fits: Sequence[Fit]) -> tuple[float, float]:
        """A cut's gain and its score, from the fits of the whole and of each side.

        The score has Bartlett's correction: a spread that is fitted to few items gains by chance.
        """
        gain, score, (bartlett, saturated) = 0.0, 0.0, self.small_sample
        for part, whole, a, b in zip(self.parts, *fits, strict=True):
            if (shorter := min(a.size, b.size)) >= self.min_size:
                gain += (own := part.gain(whole, a, b))
                score += own / (1 + bartlett / (shorter - saturated))
        return gain, score

    def spike_in(self, before: object, size: int, whole: object) -> float | None:
        """The surprise of the item that follows so many, if it raises an alarm in some column."""
        pairs = ((own.fit(before, size), own.fit(whole, size + 1)) for own in self.columns)
        found = (surprise(a.size, a.cost, b.cost) for a, b in pairs if 1 < a.size < b.size)
        return max((nats for nats in found if self.spike < nats < math.inf), default=None)

    def differs(self, item: object, s: object, size: int) -> bool:
        """Whether an item is unlike so many later ones. Its innovation may not show its level."""
        lagging = {c.number: c.filters for c in self.filtered if any(f.lag for f in c.filters)}
        for j, filters in lagging.items():
            with suppress(*UNFIT, CapabilityError):
                own, model = self.plain_parts[j], self.parts[j].model
                a, b = means_of(model, [model.mle(own.pick(self.unfiltered(x))) for x in (item, s)])
                if np.any(np.abs(a - b) > [f.reach(1 + f.lag + size) for f in filters]):
                    return True
        if self.min_size > 1:  # one item has no cost of its own, and a few would widen to fit it
            s, size = self.merge(*[self.merge(s, s)] * 2), 4 * size
        nats, both = 0.0, self.merge(s, item)
        for part in (part for j, part in enumerate(self.parts) if j not in lagging):
            a, b, whole = part.fit(s, size), part.fit(item, 1), part.fit(both, size + 1)
            if a.size and b.size and self.min_size > 1:
                nats += max(0.0, surprise(a.size, a.cost, whole.cost))
            elif a.size and b.size:
                nats += part.gain(whole, a, b)
        return nats > self.threshold

    def level(self, s: object) -> float:
        """The mean of the one feature, or a theta that goes up or down with it; else NaN."""
        if self.form is not None:
            state = self.form.state(self.parts[0].pick(s))
            return float(state[1] if self.form.blocks[0].shape == MOMENTS else state[-1] / state[0])
        with suppress(*UNFIT):
            numbers = parameters(self.parts[0].model.mle(self.parts[0].pick(s)))
            return next((float(x) for _, x in numbers if isinstance(x, Real)), math.nan)
        return math.nan

    def chi_squared(self, busy: float = 1.0) -> float:
        """The threshold for items that follow the model, if this share of the tests are made."""
        from scipy.special import gammainccinv

        crowding = np.mean([f.crowding for own in self.filtered for f in own.filters] or 0)
        rise = 1 if self.noise.is_resampled or not self.small_sample.bartlett else 1 + crowding
        chance = min(1 / (busy * self._tests * self.cuts_every), 0.1)
        return float(rise * gammainccinv(self.model.dof / 2, chance))

    @cached_property
    def _tests(self) -> float:
        labels = max(len(describe(part.model).labels) for part in self.parts)
        hull = _HULL_TESTS * (1 + _SKEW * small_sample_of(self.model).bartlett)
        grid = _GRID_TESTS * math.pow(max(labels - 1, 1), _SPARSE)
        return (hull if self.has_hull else grid) * math.log(self.every)

    @cached_property
    def _busy(self) -> list[float | None]:
        return [_BUSY.get(str(describe(part.model).support)) for part in self.parts]

    @cached_property
    def may_idle(self) -> bool:
        """Whether the threshold could allow for parameters that few of the items bear on."""
        return not self.noise.is_resampled and self._busy != [None]

    def own_threshold(self, *sides: tuple[object, int]) -> float | None:
        """That for a stream like these statistics of so many items, unless it is the usual one.

        It rises if innovations vary more than a known sd allows. It falls if a part's events are
        rare, or its column is sparse or constant.
        """
        size, model = sum(n for _, n in sides), self.parts[0].model
        if self.filtered and self.has_hull and not small_sample_of(model).bartlett:
            cost = sum(self.cost(*side) for side in sides)
            ratio = 2 * (cost / size + float(model.lpr(model.mle(model.ss([0.0])), 0.0)))
            clear = 1 + 3 * math.sqrt(2 / size) < ratio < math.inf
            return own if clear and (own := ratio * self.chi_squared()) > self.threshold else None
        if not self.may_idle:
            return None
        busy, fits = 0.0, self.fits(reduce(self.merge, (s for s, _ in sides)), size)
        for part, fit, nats in zip(self.parts, fits, self._busy, strict=True):
            items = max(fit.cost, 0) / nats if nats else fit.size * (fit.cost > -math.inf)
            items = min(items, fit.size) + 2 * math.log(size)  # as if there were one more event
            busy += part.model.dof * min(items / size, 1) ** _RARITY
        share = (busy / self.model.dof) ** 2
        return self.threshold * self.chi_squared(share) / self.chi_squared() if share < 1 else None
