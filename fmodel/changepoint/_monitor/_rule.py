"""How a monitor judges a cut or a single item, and how much either must gain.

For independent items that follow the model, twice the gain of one cut is chi-squared. Neighbouring
cuts and items give much the same gain, so each item amounts to only a few independent tests.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import Any, Generic

import numpy as np

from fmodel._engine import MOMENTS, TALLY, UNFIT, FloatForm, Running, float_form
from fmodel.changepoint._monitor._noise import Filtered, Noise
from fmodel.changepoint._monitor._parts import Fit, Nats, Part, parts_in, shares_in, surprise
from fmodel.core import (
    Batch,
    Floats,
    S,
    Share,
    SmallSample,
    Theta,
    X,
    composite,
    describe,
    small_sample_of,
    width_of,
)
from fmodel.core._display import parameters

AIM = 1.25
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


@dataclass(frozen=True, eq=False)
class Rule(Generic[X, Theta, S]):
    original: Any
    """The user's model."""
    every: float
    """The mean run to a false alarm that was asked for."""
    threshold: float
    noise: Noise

    @cached_property
    def model(self) -> Any:
        """The model that is watched, whose statistic a regime holds."""
        return self.noise.watched(self.original)

    @cached_property
    def is_filtered(self) -> bool:
        return isinstance(self.model, Filtered)

    @cached_property
    def form(self) -> FloatForm[Theta, S] | None:
        """The float form of no items, if it can take up the model's statistics."""
        form = float_form(self.model, [])
        return form if form is not None and form.resumable else None

    @cached_property
    def running(self) -> Callable[[float], Running[Any] | None] | None:
        """The model in Python's own floats, if it is a family that has that form."""
        if self.form is None or composite(self.original):
            return None
        return None if (own := float_form(self.parts[0].model, [])) is None else own.running

    @cached_property
    def has_hull(self) -> bool:
        return self.original.dof == 1 and (self.form is None or has_one_feature(self.form))

    @cached_property
    def all_parts(self) -> list[Part]:
        return self.model.parts if self.is_filtered else list(parts_in(self.model))

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Those that have a parameter, and so can change."""
        return tuple(part for part in self.all_parts if part.dof)

    @cached_property
    def columns(self) -> list[tuple[int, int | None, Part]]:
        """The real columns whose single items are judged: each one's part, place and own model.

        A cut needs several items, and its threshold allows for all the parameters. So it would miss
        a step in one slow column, which shows in just one innovation. The hull needs no such help.
        """
        found: list[tuple[int, int | None, Part]] = []
        for j in (channel.number for channel in self.noise.channels if not self.has_hull):
            part = self.all_parts[j]
            if (marginal := describe(part.model).marginal) and (width := width_of(part.model)):
                for k, own in enumerate(map(marginal, np.eye(width, dtype=np.bool_))):
                    found.append((j, k, Part(own.model, own.model.dof, (*part.path, own.ss))))
            else:
                found.append((j, None, part))
        return found

    @cached_property
    def spike(self) -> float:
        """The ``surprise`` that raises an alarm. The columns share half of the false ones."""
        return (NormalDist().inv_cdf(1 / (4 * self.every * len(self.columns))) ** 2 - 1) / 2

    @cached_property
    def cuts_every(self) -> float:
        """The mean run to a false alarm from a cut that the threshold is set for."""
        return AIM * self.every * (2 if self.columns else 1)

    @cached_property
    def lag(self) -> int:
        """The items after an alarm that are skipped, since their innovations still echo it."""
        return max((f.lag for own in self.noise.channels for f in own.filters), default=0)

    @cached_property
    def block_dofs(self) -> Floats:
        return np.array([dof for part in self.all_parts for dof in part.block_dofs])

    @cached_property
    def scales(self) -> Floats:
        """The factor on a score, by the number of parameters in the parts that judge the cut.

        Fewer parameters gain less by chance. It is the ratio of two chi-squared quantiles, so a cut
        is as likely to pass however many parts judge it.
        """
        scales = np.ones(self.original.dof + 1)
        if len(self.parts) > 1:
            from scipy.special import gammainccinv

            chance = 1 / self.every / math.log(self.every)
            quantiles = gammainccinv(np.arange(1, len(scales)) / 2, chance)
            scales[1:] = quantiles[-1] / quantiles
        return scales

    @cached_property
    def small_sample(self) -> SmallSample:
        """That of the most demanding part. The hull holds the greatest gain, so it needs none."""
        if self.has_hull:
            return SmallSample()
        if all(part.is_counted for part in self.parts):
            return max(small_sample_of(part.model) for part in self.parts)
        return small_sample_of(self.original)

    @cached_property
    def min_size(self) -> int:
        """The fewest items that a part needs on each side. No correction tames a gain on fewer."""
        return 2 * self.small_sample.saturated + 1

    @cached_property
    def pause(self) -> int:
        """The items after a spike that it takes to tell whether the stream has stayed there."""
        return 0 if self.min_size == 1 else self.min_size + 3

    def allows(self, cut: int, size: int) -> bool:
        """Whether any part could have enough items on both sides."""
        return self.min_size <= cut <= size - self.min_size

    def fits(self, s: S, size: int, cost: float | None = None) -> list[Fit]:
        """Each part's share of some items. If the model is one part, a known cost serves for it."""
        return [part.fit(s, size, cost if len(self.parts) == 1 else None) for part in self.parts]

    def weigh(
        self, whole: Sequence[Fit], before: Sequence[Fit], after: Sequence[Fit]
    ) -> tuple[float, float]:
        """A cut's gain and its score, summed over the parts that have enough items to judge it."""
        gain, score, dof = 0.0, 0.0, 0
        for part, both, a, b in zip(self.parts, whole, before, after, strict=True):
            if (shorter := min(a.size, b.size)) >= self.min_size:
                own, dof = part.gain(both, a, b), dof + part.dof
                gain, score = gain + own, score + self.corrected(own, shorter)
        return gain, score * self.scales.item(dof)

    def spike_in(self, before: S, size: int, whole: S) -> float | None:
        """The surprise of the item that follows so many, if it raises an alarm in some column."""
        pairs = ((own.fit(before, size), own.fit(whole, size + 1)) for *_, own in self.columns)
        found = (surprise(a.size, a.cost, b.cost) for a, b in pairs if 1 < a.size < b.size)
        return max((nats for nats in found if self.spike < nats < math.inf), default=None)

    def differs(self, item: S, s: S, size: int) -> bool:
        """Whether an item is unlike so many later ones. Its innovation may not show its level."""
        lagging = {
            own.number: own for own in self.noise.channels if any(f.lag for f in own.filters)
        }
        parts, merge, nats = list(parts_in(self.original)), self.model.merge_ss, 0.0
        for j, own in lagging.items():
            one, others = (parts[j].pick(self.unfiltered(x)) for x in (item, s))
            if own.are_apart(one, others, size):
                return True
        if self.min_size > 1:  # one item has no cost of its own, and a few would widen to fit it
            s, size = merge(*[merge(s, s)] * 2), 4 * size
        for part in (part for j, part in enumerate(self.all_parts) if j not in lagging):
            a, b, whole = part.fit(s, size), part.fit(item, 1), part.fit(merge(s, item), size + 1)
            if a.size and b.size and self.min_size > 1:
                nats += max(0.0, surprise(a.size, a.cost, whole.cost))
            elif a.size and b.size:
                nats += part.gain(whole, a, b)
        return nats > self.threshold

    def raised(self, cost: float, size: int) -> float | None:
        """The threshold, if so many innovations of this cost vary more than a known sd allows."""
        if not (self.is_filtered and self.has_hull) or small_sample_of(self.original).bartlett:
            return None
        model = self.parts[0].model
        ratio = 2 * (cost / size + float(model.lpr(model.mle(model.ss([0.0])), 0.0)))
        clear = 1 + 3 * math.sqrt(2 / size) < ratio < math.inf
        return (
            own if clear and (own := ratio * independent_threshold(self)) > self.threshold else None
        )

    def shares(self, xs: Batch[X]) -> list[Share]:
        """What each of ``all_parts`` sees of a batch."""
        return list(self.model.shares(xs) if self.is_filtered else shares_in(self.model, xs))

    def unfiltered(self, s: Any) -> Any:
        """The user's model's statistic of the same items."""
        return s[0] if self.is_filtered else s

    def corrected(self, gain: Nats, shorter: Nats) -> Nats:
        """Bartlett's correction: a spread that is fitted to few items gains more by chance."""
        bartlett, saturated = self.small_sample
        return gain / (1 + bartlett / (shorter - saturated))

    def cost(self, s: S, size: int) -> float:
        """``-ll`` at the mle of a whole regime, or ``-inf`` if some part has no finite cost."""
        fits = self.fits(s, size)
        for part, fit in zip(self.parts, fits, strict=True):
            part.check(fit)
        return -math.inf if math.isnan(cost := sum(fit.cost for fit in fits)) else cost

    def level(self, s: S) -> float:
        """The mean of the one feature, or a theta that goes up or down with it; else NaN."""
        if self.form is not None:
            state = self.form.state(s)
            return float(state[1] if self.form.blocks[0].shape == MOMENTS else state[-1] / state[0])
        with suppress(*UNFIT):
            theta: object = self.parts[0].model.mle(self.parts[0].pick(s))
            numbers = [theta] if isinstance(theta, float) else (x for _, x in parameters(theta))
            return next((float(x) for x in numbers if isinstance(x, Real)), math.nan)
        return math.nan


def independent_threshold(rule: Rule[X, Theta, S]) -> float:
    from scipy.special import gammainccinv

    if rule.has_hull:
        tests = _HULL_TESTS * (1 + _SKEW * small_sample_of(rule.original).bartlett)
    else:
        blocks = () if rule.form is None else rule.form.blocks
        labels = max((block.width - 2 for block in blocks if block.shape == TALLY), default=1)
        tests = _GRID_TESTS * math.pow(max(labels, 1), _SPARSE)
    chance = 1 / (tests * math.log(rule.every)) / rule.cuts_every
    return float(gammainccinv(rule.original.dof / 2, chance))


def has_one_feature(form: FloatForm[Theta, S]) -> bool:
    return [block.items.shape[1] for block in form.blocks] == [1]
