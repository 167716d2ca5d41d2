"""What a model can tell a learner that takes its items one at a time."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple

from fmodel.core import S
from fmodel.core._support import is_built_in


class Running(NamedTuple, Generic[S]):
    """A family with one feature, in Python's own floats, which beat NumPy on a single item."""

    feature: Callable[[float], float]
    """Of one item. It is NaN or infinite for one that the family would refuse."""
    total: Callable[[S], float]
    """The sum of the features of the items that a statistic summarises."""
    cost: Callable[[int, float], float]
    """``-ll`` at the mle, from a count and a total, less some sum over the items."""


def running_of(model: object, near: float) -> Running[Any] | None:
    """The model's running form, if it has one, for items near this value."""
    make = getattr(type(model), "_running", None) if is_built_in(model) else None
    running: Running[Any] | None = None if make is None else make(model, near)
    return running


class SmallSample(NamedTuple):
    """How the log-likelihood ratio of a few items exceeds its chi-squared limit.

    For m items its mean is about ``1 + bartlett / (m - saturated)`` times as large. So many as
    ``saturated`` can be fitted with no spread left.
    """

    bartlett: float = 0.0
    saturated: int = 0


def small_sample_of(model: Any) -> SmallSample:
    """A model that does not say is taken for a regression: all parameters but one place a mean."""
    own: SmallSample | None = getattr(model, "_small_sample", None)
    if own is not None:
        return own
    return SmallSample(model.dof / 2, model.dof - 1) if model.dof > 1 else SmallSample()
