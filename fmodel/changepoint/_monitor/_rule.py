"""How a monitor judges a cut: the model's costs, and the gain that a cut must have."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Generic, Protocol, TypeVar

from fmodel._engine import MOMENTS, FloatForm, SmallSample, float_form, small_sample_of
from fmodel.core import DataError, Estimable, Floats, Mergeable, S, Theta, X, X_contra
from fmodel.core._display import parameters

Nats = TypeVar("Nats", float, Floats)

_UNFIT = (ValueError, ArithmeticError)
"""What a model may raise for a few items that fix no theta, such as a singular design."""
_ENOUGH = 100
"""Items for each parameter. A model that cannot be fitted to so many would never raise an alarm."""


class Watchable(
    Estimable[X_contra, Theta, S], Mergeable[X_contra, S], Protocol[X_contra, Theta, S]
):
    """A model that is ``Estimable`` and ``Mergeable``."""


@dataclass(frozen=True, eq=False)
class Rule(Generic[X, Theta, S]):
    model: Watchable[X, Theta, S]
    threshold: float

    @cached_property
    def form(self) -> FloatForm[Theta, S] | None:
        """The float form of no items."""
        return float_form(self.model, [])

    @cached_property
    def has_hull(self) -> bool:
        return self.model.dof == 1 and (self.form is None or has_one_feature(self.form))

    @cached_property
    def small_sample(self) -> SmallSample:
        """The hull holds the cut of greatest gain, so with it no gain is corrected."""
        return SmallSample() if self.has_hull else small_sample_of(self.model)

    @cached_property
    def min_size(self) -> int:
        """The fewest items on each side of a cut. With fewer, no correction tames the gain."""
        return 2 * self.small_sample.saturated + 1

    def allows(self, cut: int, size: int) -> bool:
        return self.min_size <= cut <= size - self.min_size

    def score(self, gain: float, cut: int, size: int) -> float:
        return self.corrected(gain, float(min(cut, size - cut)))

    def corrected(self, gain: Nats, shorter: Nats) -> Nats:
        """Bartlett's correction: a spread that is fitted to few items gains more by chance."""
        bartlett, saturated = self.small_sample
        return gain / (1 + bartlett / (shorter - saturated))

    def cost(self, s: S) -> float:
        """``-ll`` at the mle, or ``-inf`` if these items fix no theta."""
        with suppress(*_UNFIT):
            if not math.isnan(cost := self._cost(s)):
                return cost
        return -math.inf

    def whole_cost(self, s: S, size: int) -> float:
        """``cost`` of a whole regime, whose faults must not stay hidden."""
        if size < _ENOUGH * max(self.model.dof, 1):
            return self.cost(s)
        if math.isnan(cost := self._cost(s)):
            raise DataError(
                f"the model's likelihood of the last {size:,} items is NaN; "
                "write 0 * log(0) with fmodel.models.xlogy, and pass only finite items"
            )
        return cost

    def _cost(self, s: S) -> float:
        return -float(self.model.ll(s, self.model.mle(s)))

    def level(self, s: S) -> float:
        """The mean of the one feature, or a theta that goes up or down with it; else NaN."""
        if self.form is not None:
            state = self.form.state(s)
            return float(state[1] if self.form.blocks[0].shape == MOMENTS else state[-1] / state[0])
        with suppress(*_UNFIT):
            theta: object = self.model.mle(s)
            numbers = [theta] if isinstance(theta, float) else (x for _, x in parameters(theta))
            return next((float(x) for x in numbers if isinstance(x, Real)), math.nan)
        return math.nan


def has_one_feature(form: FloatForm[Theta, S]) -> bool:
    return [block.items.shape[1] for block in form.blocks] == [1]
