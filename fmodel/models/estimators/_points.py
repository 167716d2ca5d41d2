"""Point estimates beyond the mle: unbiased, of minimum message length, and ridge."""

import math
from collections.abc import Mapping

from fmodel.core import DataError
from fmodel.core._support import FrozenMap, non_negative, positive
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
    fitted,
    least_squares,
)
from fmodel.models.statistics import Moments

_GAUSSIAN = Gaussian()


def gaussian_unbiased(s: Moments) -> GaussianTheta:
    """The mean, and the root of the unbiased variance, which divides by ``n - 1``.

    For items that have faded, n is their effective number, as in pandas' ``ewm``.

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
    if (left := s.n - s._weight_of(len(theta.coefficients) + intercept)) <= 0:
        raise DataError(f"{s.n} rows leave no residual to estimate the sd from; add more data")
    return RegressionTheta(theta.intercept, theta.coefficients, theta.sd * math.sqrt(s.n / left))


# Minimum message length estimates (Wallace and Freeman).
#
# Each maximises ``prior * likelihood / sqrt(Fisher information)``, which does not depend on how
# theta is written. Under a Jeffreys prior that is the mle, so these take other customary priors.


def gaussian_mml(s: Moments) -> GaussianTheta:
    """Under a prior flat in the mean and in ``ln sd``, the variance divides by ``n - 1``.

    >>> from fmodel.models import Gaussian
    >>> gaussian_mml(Gaussian().ss([1, 2, 3]))
    GaussianTheta(mean=2.0, sd=1.0)
    """
    return gaussian_unbiased(s)


def poisson_mml(s: PoissonSums, *, prior_mean: float = math.inf) -> float:
    """``(total + 1/2) / (n + 1 / prior_mean)``, under an exponential prior; by default a flat one.

    >>> poisson_mml(Poisson().ss([0, 0]))
    0.25
    """
    extra = 0.0 if prior_mean == math.inf else 1 / positive("prior_mean", prior_mean)
    if not Poisson()._own(s).n + extra:
        raise DataError("a flat prior gives no estimate from no data; add items, or a prior_mean")
    return (s.total() + 0.5) / (s.n + extra)


def bernoulli_mml(s: BernoulliSums) -> float:
    """``(ones + 1/2) / (n + 1)``, under a flat prior.

    >>> bernoulli_mml(Bernoulli().ss([1, 1, 1]))
    0.875
    """
    return (Bernoulli()._own(s).total() + 0.5) / (s.n + 1)


def categorical_mml(s: Tally[Label]) -> Mapping[Label, float]:
    """``(count + 1/2) / (n + categories/2)``, under a flat prior.

    >>> from fmodel.models import Categorical
    >>> categorical_mml(Categorical(["a", "b"]).ss(["a"]))
    {'a': 0.75, 'b': 0.25}
    """
    total = s.n + len(s.categories) / 2
    return FrozenMap((label, (count + 0.5) / total) for label, count in s.counts.items())


def ridge(s: Moments, *, penalty: float, intercept: bool = True) -> RegressionTheta:
    """Least squares plus ``penalty`` times the squared coefficients; the intercept goes free.

    With any penalty above 0, a singular design is no obstacle.

    >>> ridge(LinearRegression(2).ss([(0, 0, 0), (2, 2, 6)]), penalty=2).coefficients
    array([1., 1.])
    """
    s = LinearRegression(s.dim - 1)._some(s)
    return fitted(
        s, least_squares(s, intercept, drop=False, ridge=non_negative("penalty", penalty))
    )
