"""Estimators beyond the mle. Each is a plain function of a statistic, so ``inc_learn`` takes it.

Bind a prior or a penalty with ``functools.partial``.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic

from fmodel.core import DataError, ParameterError, show
from fmodel.core._support import FrozenMap, finite, non_negative, positive
from fmodel.functional import merge_with, valmap
from fmodel.models.families import (
    Bernoulli,
    BernoulliSums,
    Categorical,
    GammaTheta,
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

__all__ = [
    "Beta",
    "Dirichlet",
    "NormalGamma",
    "bernoulli_mml",
    "bernoulli_posterior",
    "bernoulli_unbiased",
    "categorical_mml",
    "categorical_posterior",
    "categorical_unbiased",
    "gaussian_mml",
    "gaussian_posterior",
    "gaussian_unbiased",
    "poisson_mml",
    "poisson_posterior",
    "poisson_unbiased",
    "regression_unbiased",
    "ridge",
]

_GAUSSIAN = Gaussian()


def gaussian_unbiased(s: Moments) -> GaussianTheta:
    """The mean, and the root of the unbiased variance, which divides by ``n - 1``.

    For items that have faded, n is their effective number, as in pandas' ``ewm``.

    >>> gaussian_unbiased(Gaussian().ss([1, 2, 3]))
    GaussianTheta(mean=2.0, sd=1.0)
    """
    return GaussianTheta(_GAUSSIAN._nonempty(s).mean(), s.sd(ddof=1))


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
    s = LinearRegression(s.dim - 1)._nonempty(s)
    return fitted(
        s, least_squares(s, intercept, drop=False, ridge=non_negative("penalty", penalty))
    )


# Conjugate posteriors. Each has its prior's form, so today's posterior is tomorrow's prior.


@dataclass(frozen=True)
class Beta:
    """A belief about a probability, worth ``ones`` ones and ``zeros`` zeros."""

    ones: float
    zeros: float

    def __post_init__(self) -> None:
        positive("a Beta's ones", self.ones)
        positive("a Beta's zeros", self.zeros)

    @property
    def mean(self) -> float:
        return self.ones / (self.ones + self.zeros)


@dataclass(frozen=True)
class Dirichlet(Generic[Label]):
    """A belief about the probabilities of categories, worth these counts."""

    counts: Mapping[Label, float]

    def __post_init__(self) -> None:
        counts = valmap(lambda count: positive("a Dirichlet's count", count), self.counts)
        object.__setattr__(self, "counts", FrozenMap(counts))

    @property
    def mean(self) -> Mapping[Label, float]:
        total = sum(self.counts.values())
        return FrozenMap(valmap(lambda count: count / total, self.counts))


@dataclass(frozen=True)
class NormalGamma:
    """A belief about a Gaussian. Its precision, ``1 / sd**2``, is gamma with ``shape`` and
    ``rate``. Given that, its mean is Gaussian about ``mean``, as if seen in ``n`` items.
    """

    mean: float
    n: float
    shape: float
    rate: float

    def __post_init__(self) -> None:
        finite("a NormalGamma's mean", self.mean)
        for name in ("n", "shape", "rate"):
            positive(f"a NormalGamma's {name}", getattr(self, name))


def gaussian_posterior(s: Moments, *, prior: NormalGamma) -> NormalGamma:
    """The posterior of a Gaussian's mean and precision. The prior has units, so it has no default.

    >>> gaussian_posterior(Gaussian().ss([2, 4, 6]), prior=NormalGamma(0, 1, 1, 1))
    NormalGamma(mean=3.0, n=4, shape=2.5, rate=11.0)
    """
    if not Gaussian()._own(s).n:
        return prior
    n, shift = prior.n + s.n, s.mean() - prior.mean
    squares = s.n * (s.variance() + prior.n / n * shift * shift)
    return NormalGamma(
        prior.mean + s.n / n * shift, n, prior.shape + s.n / 2, prior.rate + squares / 2
    )


def poisson_posterior(s: PoissonSums, *, prior: GammaTheta) -> GammaTheta:
    """The posterior of a Poisson's rate.

    >>> poisson_posterior(Poisson().ss([3, 5]), prior=GammaTheta(1, 1))
    GammaTheta(shape=9.0, rate=3.0)
    """
    return GammaTheta(prior.shape + Poisson()._own(s).total(), prior.rate + s.n)


def bernoulli_posterior(s: BernoulliSums, *, prior: Beta | None = None) -> Beta:
    """The posterior of a Bernoulli's p; by default from a flat prior.

    >>> bernoulli_posterior(Bernoulli().ss([1, 1, 0]))
    Beta(ones=3.0, zeros=2.0)
    """
    prior, ones = prior or Beta(1, 1), Bernoulli()._own(s).total()
    return Beta(prior.ones + ones, prior.zeros + (s.n - ones))


def categorical_posterior(
    s: Tally[Label], *, prior: Dirichlet[Label] | None = None
) -> Dirichlet[Label]:
    """The posterior of a Categorical's probabilities; by default from a flat prior.

    >>> categorical_posterior(Categorical(["a", "b"]).ss(["a", "a"])).mean
    {'a': 0.75, 'b': 0.25}
    """
    counts = dict.fromkeys(s.categories, 1.0) if prior is None else prior.counts
    if counts.keys() != set(s.categories):
        raise ParameterError(
            f"the prior is over {show(tuple(counts))}, but the data over {show(s.categories)}"
        )
    return Dirichlet(merge_with(sum, counts, s.counts))
