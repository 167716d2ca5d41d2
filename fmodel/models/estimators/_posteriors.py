"""Conjugate posteriors. Each has its prior's form, so today's posterior is tomorrow's prior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic

from fmodel.core import ParameterError, show
from fmodel.core._support import FrozenMap, finite, positive
from fmodel.functional import merge_with, valmap
from fmodel.models.families import (
    Bernoulli,
    BernoulliSums,
    GammaTheta,
    Gaussian,
    Label,
    Poisson,
    PoissonSums,
    Tally,
)
from fmodel.models.statistics import Moments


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

    >>> from fmodel.models import Categorical
    >>> categorical_posterior(Categorical(["a", "b"]).ss(["a", "a"])).mean
    {'a': 0.75, 'b': 0.25}
    """
    counts = dict.fromkeys(s.categories, 1.0) if prior is None else prior.counts
    if counts.keys() != set(s.categories):
        raise ParameterError(
            f"the prior is over {show(tuple(counts))}, but the data over {show(s.categories)}"
        )
    return Dirichlet(merge_with(sum, counts, s.counts))
