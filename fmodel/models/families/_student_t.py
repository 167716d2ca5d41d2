"""Student's t. With ``z = (x - mean) / scale``::

lpr = -ln(scale * sqrt(df) * B(1 / 2, df / 2)) - (df + 1) / 2 * ln(1 + z**2 / df)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import final

import numpy as np

from fmodel.core import Batch, Description, Floats, Real
from fmodel.core._batches import reals
from fmodel.core._support import finite, positive
from fmodel.models.families._bases import scipy_law
from fmodel.models.families._density import DensityFamily
from fmodel.models.families._optimiser import ThetaSpace

_LOWEST, _HIGHEST = (-math.inf, 0.0, 0.3), (math.inf, math.inf, 1e6)
"""With a lower df, the likelihood of five items has no peak: it grows as a spike on one narrows."""
_CLOSE = 4  # so many items may all be close by chance


@dataclass(frozen=True)
class StudentTTheta:
    """The centre and the scale, and the degrees of freedom. The fewer, the heavier the tails."""

    mean: float
    scale: float
    df: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", finite("the mean", self.mean))
        object.__setattr__(self, "scale", positive("the scale", self.scale))
        object.__setattr__(self, "df", positive("df", self.df))


@final
@dataclass(frozen=True)
class StudentT(DensityFamily[Real, StudentTTheta]):
    """Real numbers with heavy tails, so that outliers do not move the mean. df is 0.3 to 1e6.

    >>> model = StudentT()
    >>> round(model.mle(model.ss([1, 2, 3, 4, 5, 6, 7, 1000])).mean)
    4
    """

    dof = 3

    @property
    def description(self) -> Description[StudentTTheta]:
        def distribution(thetas: Sequence[StudentTTheta]) -> object:
            loc, scale, df = np.reshape([(t.mean, t.scale, t.df) for t in thetas], (-1, 3)).T
            return scipy_law("t", df=df, loc=loc, scale=scale)

        return Description(
            "reals",
            resolution=self._resolution,
            distribution=distribution,
            bounds=lambda _: (_LOWEST, _HIGHEST),
        )

    def read(self, xs: Batch[Real], /) -> Floats:
        return reals(xs)

    def log_densities(self, theta: StudentTTheta, values: Floats, /) -> Floats:
        from scipy.special import poch

        df, z = theta.df, (values - theta.mean) / theta.scale
        peak = math.log(poch(df / 2, 0.5) / math.sqrt(math.pi * df)) - math.log(theta.scale)
        return peak - (df + 1) / 2 * np.log1p(z * z / df)

    def fit(self, values: Floats, weights: Floats, near: StudentTTheta | None, /) -> StudentTTheta:
        return self._fit(values, weights, near, _LOWEST[2])

    def _posterior_fit(
        self, values: Floats, weights: Floats, near: StudentTTheta | None
    ) -> StudentTTheta:
        """A prior of weight w is proper only for df above 1 / w, so df stays twice as high.

        Below that, a spike on a few close items has any evidence at all. More items ease the bound.
        """
        others = max(float(weights.sum()) - _CLOSE, self._weight)
        return self._fit(values, weights, near, float(np.clip(2 / others, _LOWEST[2], 1e4)))

    def _fit(
        self, values: Floats, weights: Floats, near: StudentTTheta | None, least_df: float
    ) -> StudentTTheta:
        below = weights[order := values.argsort()].cumsum()
        low, median, high = values[order[below.searchsorted(below[-1] * np.r_[1:4] / 4)]]
        scale = (high - low or np.ptp(values) or 1.0) / 1.5
        start = StudentTTheta(median, scale, max(5.0, 2 * least_df))
        space = ThetaSpace(start, (*_LOWEST[:2], least_df), _HIGHEST)
        return self._searched(
            space, values, weights, near if near and near.df >= least_df else None
        )

    def sample(self, theta: StudentTTheta, size: int, rng: np.random.Generator, /) -> Floats:
        """Independent draws."""
        return theta.mean + theta.scale * rng.standard_t(theta.df, size)
