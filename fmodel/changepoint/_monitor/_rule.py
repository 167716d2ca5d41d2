"""How a monitor judges a cut: the model's costs, and the gain that a cut must have."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Generic, Protocol, TypeVar

import numpy as np

from fmodel._engine import MOMENTS, UNFIT, FloatForm, float_form
from fmodel.changepoint._monitor._parts import Fit, Part, parts_in
from fmodel.core import (
    Estimable,
    Floats,
    Mergeable,
    S,
    SmallSample,
    Theta,
    X,
    X_contra,
    small_sample_of,
)
from fmodel.core._display import parameters

Nats = TypeVar("Nats", float, Floats)


class Watchable(
    Estimable[X_contra, Theta, S], Mergeable[X_contra, S], Protocol[X_contra, Theta, S]
):
    """A model that is ``Estimable`` and ``Mergeable``."""


@dataclass(frozen=True, eq=False)
class Rule(Generic[X, Theta, S]):
    model: Watchable[X, Theta, S]
    every: float
    """The mean run to a false alarm that was asked for."""
    threshold: float

    @cached_property
    def form(self) -> FloatForm[Theta, S] | None:
        """The float form of no items, if it can take up the model's statistics."""
        form = float_form(self.model, [])
        return form if form is not None and form.resumable else None

    @cached_property
    def has_hull(self) -> bool:
        return self.model.dof == 1 and (self.form is None or has_one_feature(self.form))

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Those that have a parameter, and so can change."""
        return tuple(part for part in parts_in(self.model) if part.dof)

    @cached_property
    def block_dofs(self) -> Floats:
        return np.array([dof for part in parts_in(self.model) for dof in part.block_dofs])

    @cached_property
    def scales(self) -> Floats:
        """The factor on a score, by the number of parameters in the parts that judge the cut.

        Fewer parameters gain less by chance. It is the ratio of two chi-squared quantiles, so a cut
        is as likely to pass however many parts judge it.
        """
        scales = np.ones(self.model.dof + 1)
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
        return small_sample_of(self.model)

    @cached_property
    def min_size(self) -> int:
        """The fewest items that a part needs on each side. No correction tames a gain on fewer."""
        return 2 * self.small_sample.saturated + 1

    def allows(self, cut: int, size: int) -> bool:
        """Whether any part could have enough items on both sides."""
        return self.min_size <= cut <= size - self.min_size

    def fits(self, s: S, size: int, cost: float | None = None) -> list[Fit]:
        """Each part's share of some items. If the model is one part, a known cost serves for it."""
        known = cost if self._is_one_family else None
        return [part.fit(s, size, known) for part in self.parts]

    @cached_property
    def _is_one_family(self) -> bool:
        return len(self.parts) == 1 and not self.parts[0].path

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
            theta: object = self.model.mle(s)
            numbers = [theta] if isinstance(theta, float) else (x for _, x in parameters(theta))
            return next((float(x) for x in numbers if isinstance(x, Real)), math.nan)
        return math.nan


def has_one_feature(form: FloatForm[Theta, S]) -> bool:
    return [block.items.shape[1] for block in form.blocks] == [1]
