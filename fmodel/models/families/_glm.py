"""Logistic and Poisson regression. With ``eta = intercept + features @ coefficients``::

lpr = y * eta - cumulant(eta) + log_base(y)
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import final

import numpy as np
from numpy.typing import ArrayLike

from fmodel._engine import singular
from fmodel.core import Batch, Description, Floats, ParameterError, SmallSample
from fmodel.core._batches import RealRow, counts, real_rows, require_each
from fmodel.core._support import ArrayValue, finite, whole_number
from fmodel.models.families._bases import log_factorials, scipy_law
from fmodel.models.families._checks import finite_array
from fmodel.models.families._density import DensityFamily
from fmodel.models.statistics import MOST_COLUMNS, Multiset, listed

_GAIN = 1e-11  # nats a row; so separated classes get finite coefficients, and an ll of nearly 0
_FLAT = 10 * _GAIN  # the information a row that is left along a direction that separates them


@dataclass(frozen=True, eq=False, init=False)
class GlmTheta(ArrayValue):
    """A line or a plane, which gives the log odds of a 1 or the log of the mean count."""

    intercept: float
    coefficients: Floats

    def __init__(self, intercept: float, coefficients: ArrayLike) -> None:
        object.__setattr__(self, "intercept", finite("the intercept", intercept))
        object.__setattr__(self, "coefficients", finite_array("coefficients", coefficients, 1))


@dataclass(frozen=True)
class _Glm(DensityFamily[RealRow, GlmTheta]):
    n_features: int

    def __post_init__(self) -> None:
        whole_number("n_features", self.n_features, least=0, most=MOST_COLUMNS - 1)

    @abstractmethod
    def _cumulant(self, etas: Floats) -> Floats: ...

    @abstractmethod
    def _moments(self, etas: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of the response, which are the cumulant's derivatives."""

    @abstractmethod
    def _link(self, mean: float) -> float: ...

    @abstractmethod
    def _law(self, means: Floats) -> object: ...

    @property
    def dof(self) -> int:
        return self.n_features + 1

    @property
    def width(self) -> int:
        return self.n_features + 1

    @property
    def description(self) -> Description[GlmTheta]:
        def parameters(theta: GlmTheta, columns: Sequence[str]) -> Iterator[tuple[str, float]]:
            yield "intercept", theta.intercept
            names = columns or map(str, range(self.n_features))
            yield from zip(names, theta.coefficients.tolist(), strict=False)

        return Description(
            parameters=parameters,
            response=lambda s, features: self._law(self.predict(self._estimate(s), features)),
            standard_errors=self._standard_errors,
            small_sample=SmallSample(self.dof / 2, self.dof),
        )

    def _estimate(self, s: Multiset[RealRow]) -> GlmTheta:
        return self.mle(s) if self._imagined is None else self.posterior_mean(s)

    def _standard_errors(self, s: Multiset[RealRow], theta: GlmTheta) -> Floats:
        """The information is ``X' W X``, where W has the variance of each response."""
        items, weights = listed(s)
        features = self.read(items)[:, :-1]
        variances = weights * self._moments(self._etas(theta, features))[1]
        sds = features.std(axis=0)
        units = np.diag(np.append(1.0, 1 / np.where(sds > 0, sds, np.inf)))
        units[0, 1:] = -features.mean(axis=0) * units.diagonal()[1:]
        design = np.column_stack([np.ones(len(features)), features]) @ units
        sizes, axes = np.linalg.eigh(design.T * variances @ design)
        if sizes[0] < _FLAT * max(weights.sum(), sizes[-1]):
            raise singular("the features are collinear, or they predict some responses exactly")
        return np.asarray(np.sqrt((units @ axes) ** 2 @ (1 / sizes)))

    def predict(self, theta: GlmTheta, features: Batch[RealRow], /) -> Floats:
        """The mean response to each row of features: the probability of a 1, or the mean count."""
        return self._moments(self._etas(theta, real_rows(features, self.n_features)))[0]

    def _etas(self, theta: GlmTheta, features: Floats) -> Floats:
        if (given := len(theta.coefficients)) != self.n_features:
            raise ParameterError(f"theta has {given} coefficients, but the model {self.n_features}")
        return theta.intercept + features @ theta.coefficients

    def log_densities(self, theta: GlmTheta, values: Floats, /) -> Floats:
        etas = self._etas(theta, values[:, :-1])
        return values[:, -1] * etas - self._cumulant(etas)

    @np.errstate(over="ignore", invalid="ignore")
    def fit(self, values: Floats, weights: Floats, near: GlmTheta | None, /) -> GlmTheta:
        """Newton's method, on standardised features. A constant feature gets the coefficient 0."""
        shares, y, features = weights / weights.sum(), values[:, -1], values[:, :-1]
        apart = (features - features[0]).T
        apart -= (shift := apart @ shares)[:, None]
        centre, sds = features[0] + shift, np.sqrt(apart**2 @ shares)
        units = 1 / np.where(sds > 0, sds, np.inf)
        design = np.vstack([np.ones(len(y)), apart * units[:, None]])

        def tried(beta: Floats) -> tuple[float, Floats, Floats]:
            loss = shares @ (self._cumulant(etas := beta @ design) - y * etas)
            return loss if loss == loss else math.inf, beta, etas

        starts = [np.append(self._link(max(shares @ y, _GAIN)), 0 * sds)]
        starts += [np.append(self._etas(near, centre), near.coefficients * sds)] if near else []
        loss, beta, etas = min(map(tried, starts), key=lambda own: own[0])
        for _ in range(200):
            means, variances = self._moments(etas)
            slope = design @ (shares * (y - means))
            curvature = design * (shares * variances) @ design.T
            move = np.linalg.lstsq(curvature, slope, 1e-13)[0]
            if slope @ move < 2 * _GAIN:
                break
            steps = (tried(beta + move / 2**halvings) for halvings in range(30))
            if (better := next((s for s in steps if s[0] < loss), None)) is None:
                break
            loss, beta, etas = better
        return GlmTheta(beta[0] - centre @ (beta[1:] * units), beta[1:] * units)


@final
@dataclass(frozen=True)
class LogisticRegression(_Glm):
    """Rows of ``n_features`` features and then a 0 or a 1, whose log odds are linear in them.

    >>> model = LogisticRegression(1)
    >>> theta = model.mle(model.ss([(0, 0), (0, 1), (1, 0), (1, 1), (1, 1), (1, 1)]))
    >>> model.predict(theta, [[0], [1]]).round(2)
    array([0.5 , 0.75])
    """

    def read(self, xs: Batch[RealRow], /) -> Floats:
        y = (values := real_rows(xs, self.width))[:, -1]
        require_each(y, y * y == y, "the response must be 0 or 1", "response")
        return values

    def _cumulant(self, etas: Floats) -> Floats:
        return np.maximum(etas, 0) + np.log1p(np.exp(-abs(etas)))

    def _moments(self, etas: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(-abs(etas))
        return np.where(etas > 0, 1, odds) / (1 + odds), odds / (1 + odds) ** 2

    def _link(self, mean: float) -> float:
        return math.log(mean / max(1 - mean, _GAIN))

    def _law(self, means: Floats) -> object:
        return scipy_law("bernoulli", p=means)


@final
@dataclass(frozen=True)
class PoissonRegression(_Glm):
    """Rows of ``n_features`` features and then a count, the log of whose mean is linear in them.

    >>> model = PoissonRegression(1)
    >>> theta = model.mle(model.ss([(0, 1), (0, 3), (1, 6), (1, 10)]))
    >>> model.predict(theta, [[0], [1], [2]]).round(2)
    array([ 2.,  8., 32.])
    """

    def read(self, xs: Batch[RealRow], /) -> Floats:
        counts((values := real_rows(xs, self.width))[:, -1], "response")
        return values

    def log_densities(self, theta: GlmTheta, values: Floats, /) -> Floats:
        return super().log_densities(theta, values) - log_factorials(values[:, -1])

    def _cumulant(self, etas: Floats) -> Floats:
        return np.exp(etas)

    def _moments(self, etas: Floats) -> tuple[Floats, Floats]:
        return (means := np.exp(etas)), means

    def _link(self, mean: float) -> float:
        return math.log(mean)

    def _law(self, means: Floats) -> object:
        return scipy_law("poisson", mu=means)
