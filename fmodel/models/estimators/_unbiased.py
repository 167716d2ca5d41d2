"""Estimates whose expectation is the truth. For a rate or a probability that is the mle."""

import math
from collections.abc import Mapping

from fmodel.core import DataError
from fmodel.models.families import (
    Bernoulli,
    BernoulliSums,
    Categorical,
    Gaussian,
    GaussianTheta,
    Label,
    LinearRegression,
    Poisson,
    PoissonSums,
    RegressionTheta,
    Tally,
)
from fmodel.models.statistics import Moments

_GAUSSIAN = Gaussian()


def gaussian_unbiased(s: Moments) -> GaussianTheta:
    """The mean, and the root of the unbiased variance, which divides by ``n - 1``.

    >>> gaussian_unbiased(Gaussian().ss([1, 2, 3]))
    GaussianTheta(mean=2.0, sd=1.0)
    """
    return GaussianTheta(_GAUSSIAN._some(s).mean(), s.sd(ddof=1))


def poisson_unbiased(s: PoissonSums) -> float:
    """The mean count.

    >>> poisson_unbiased(Poisson().ss([1, 2]))
    1.5
    """
    return Poisson().mle(s)


def bernoulli_unbiased(s: BernoulliSums) -> float:
    """The share of ones.

    >>> bernoulli_unbiased(Bernoulli().ss([1, 0]))
    0.5
    """
    return Bernoulli().mle(s)


def categorical_unbiased(s: Tally[Label]) -> Mapping[Label, float]:
    """The share of each category.

    >>> categorical_unbiased(Categorical("ab").ss(["a"]))
    {'a': 1.0, 'b': 0.0}
    """
    return Categorical(s.categories).mle(s)


def regression_unbiased(s: Moments, *, intercept: bool = True) -> RegressionTheta:
    """Least squares, with the root of the unbiased variance of the residuals.

    >>> regression_unbiased(LinearRegression(1).ss([(0, 0), (0, 2), (1, 5)])).sd
    1.414213562373095...
    """
    theta = LinearRegression(s.dim - 1, intercept).mle(s)
    if (left := s.n - len(theta.coefficients) - intercept) <= 0:
        raise DataError(f"{s.n} rows leave no residual to estimate the sd from; add more data")
    return RegressionTheta(theta.intercept, theta.coefficients, theta.sd * math.sqrt(s.n / left))
