"""Weibull lifetimes, which may be censored. With ``H = (time / scale) ** shape``::

lpr = seen * ln(shape * H / time) - H
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import final

import numpy as np

from fmodel.core import Batch, Description, Floats
from fmodel.core._batches import RealRow, real_rows, require_each
from fmodel.core._support import positive
from fmodel.models.families._bases import scipy_law
from fmodel.models.families._calibration import ROUNDING_SD, resolution_of
from fmodel.models.families._density import DensityFamily

_STEEPEST = 1000.0  # the shape grows without end if every event is at the last time
_NO_EVENTS = 1e-10  # stands for none, so that the scale is finite
_SD = math.pi / math.sqrt(6)  # of ln(time), times the shape


@dataclass(frozen=True)
class WeibullTheta:
    """The hazard rises with time if ``shape`` is above 1. By ``scale``, 63% have had the event."""

    shape: float
    scale: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", positive("the shape", self.shape))
        object.__setattr__(self, "scale", positive("the scale", self.scale))

    @property
    def mean(self) -> float:
        """The mean lifetime."""
        return self.scale * math.exp(min(math.lgamma(1 + 1 / self.shape), 700))


@final
@dataclass(frozen=True)
class Weibull(DensityFamily[RealRow, WeibullTheta]):
    """Rows of a time, and then 1 if the event was seen at that time or 0 if it was still to come.

    Its predicted means and quantiles are those of the lifetime.

    >>> model = Weibull()
    >>> theta = model.mle(model.ss([(2, True), (5, True), (6, False), (9, True)]))
    >>> round(theta.shape, 2), round(theta.scale, 2)
    (2.13, 6.98)
    """

    dof = 2
    width = 2

    @property
    def description(self) -> Description[WeibullTheta]:
        def distribution(thetas: Sequence[WeibullTheta]) -> object:
            shapes, scales = [t.shape for t in thetas], [t.scale for t in thetas]
            return scipy_law("weibull_min", c=shapes, scale=scales)

        return Description(distribution=distribution)

    def read(self, xs: Batch[RealRow], /) -> Floats:
        times, seen = (values := real_rows(xs, 2)).T
        require_each(times, times > 0, "a time must be above 0", "time")
        require_each(seen, seen * seen == seen, "write 1 if it was seen, and else 0", "event")
        return values

    def log_densities(self, theta: WeibullTheta, values: Floats, /) -> Floats:
        logs = np.log(values[:, 0])
        log_hazards = theta.shape * (logs - math.log(theta.scale))
        return values[:, 1] * (math.log(theta.shape) + log_hazards - logs) - np.exp(log_hazards)

    def fit(self, values: Floats, weights: Floats, near: WeibullTheta | None, /) -> WeibullTheta:
        """The scale follows from the shape, which is found by Newton's method on its logarithm."""
        last = float(values[:, 0].max())
        logs, seen = np.log(values[:, 0]) - math.log(last), weights * values[:, 1]
        steepest = min(_STEEPEST, _SD * last / (ROUNDING_SD * (self._resolution or 1e-300)))
        events = float(seen.sum())
        shape, at_events = near.shape if near and events else 1.0, seen @ logs / (events or 1)
        for _ in range(100 if events else 0):
            hazards = weights * np.exp(shape * logs)
            mean = hazards @ logs / (total := hazards.sum())
            gap, variance = max(mean - at_events, 1e-300), hazards @ (logs - mean) ** 2 / total
            move = -math.log(shape * gap) / (1 + shape * variance / gap) if gap > 1e-300 else 1.0
            old, shape = shape, min(shape * math.exp(min(max(move, -1), 1)), steepest)
            if abs(shape - old) < 1e-6 * shape:
                break
        log_hazard = math.log(weights @ np.exp(shape * logs)) - math.log(events or _NO_EVENTS)
        return WeibullTheta(shape, math.exp(min(math.log(last) + log_hazard / shape, 700)))

    def sample(self, theta: WeibullTheta, size: int, rng: np.random.Generator, /) -> Floats:
        """Rows in which every event is seen: the model does not say how times are censored."""
        return np.column_stack([theta.scale * rng.weibull(theta.shape, size), np.ones(size)])

    def _resolution_of(self, items: Batch[RealRow]) -> float:
        return resolution_of(self.read(items)[:, 0])
