"""Minimum message length estimates (Wallace and Freeman).

Each maximises ``prior * likelihood / sqrt(Fisher information)``, which does not depend on how theta
is written. Under a Jeffreys prior that is the mle, so these take the customary other priors.
"""

import math
from collections.abc import Mapping

from fmodel.core import DataError
from fmodel.core._support import FrozenMap, positive
from fmodel.models.estimators._unbiased import gaussian_unbiased
from fmodel.models.families import (
    Bernoulli,
    BernoulliSums,
    GaussianTheta,
    Label,
    Poisson,
    PoissonSums,
    Tally,
)
from fmodel.models.statistics import Moments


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
