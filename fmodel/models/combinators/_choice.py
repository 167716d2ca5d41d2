"""The family that suits a column of numbers.

It is a Gaussian, unless the values are plainly of another kind. Under a Gaussian, the ties among
flags, counts and zeros pass for components of a mixture, and their rare values for changes.
"""

import math

import numpy as np

from fmodel._engine import lgamma
from fmodel.core import Floats, Ints, Part, calibrate
from fmodel.models.combinators._transformed import LogNormal
from fmodel.models.combinators._zero_inflated import zero_inflated
from fmodel.models.families import (
    Bernoulli,
    Categorical,
    Gamma,
    Gaussian,
    NegativeBinomial,
    Poisson,
)

_PLAIN = 3.0  # nats: the data must favour another family by 20 to 1
_REPEATED = 10  # so many equal values are no coincidence
_LOG_POISSON = 14.0  # the log of a shape under which counts vary as a Poisson's
_MOST_GROUPS = 5  # of different means, that are told apart from the noise in counts


def family_for(values: Floats) -> Part:
    """The family for these finite values, whatever their order."""
    distinct, times = np.unique(values, return_counts=True)
    if distinct.tolist() == [0, 1]:
        return Bernoulli()
    if distinct.tolist() in ([1, 2], [-1, 1]) and len(values) >= 2 * _REPEATED:
        return Categorical(distinct.astype(int).tolist())
    if len(distinct) < 2 or np.abs(distinct).max() > 2**53:
        return Gaussian()
    whole, others = bool((distinct == distinct.round()).all()), distinct != 0
    zeros, rest = times[~others].sum(), values[values != 0]
    rivals: list[Part] = []
    small = whole and np.median(np.abs(rest)) < _REPEATED  # then a zero is a tie like any other
    if zeros >= max(_REPEATED, 2 * times[others].max()) and others.sum() > 2 and not small:
        amounts: list[Part] = [Gaussian(), Gamma(), LogNormal()] if rest.min() > 0 else [Gaussian()]
        inflated = zero_inflated(_likeliest(amounts, rest))
        if not whole:
            return inflated
        rivals.append(inflated)
    if whole and distinct[0] >= 0:
        rivals.append(Poisson())
        if distinct[0] <= 1 and values.var() > values.mean():
            rivals.append(NegativeBinomial(values.mean() ** 2 / (values.var() - values.mean())))
    chosen = _likeliest([Gaussian(), *rivals], values, most=0.0)
    if not isinstance(chosen, Poisson | NegativeBinomial):
        return chosen
    family: Part = chosen
    ll = float(chosen.lprs(values.mean(), distinct) @ times)
    if isinstance(chosen, NegativeBinomial):
        family, ll = _of_counts(distinct, times)
    # A count's spread is tied to its mean, which would blur groups of scores or measurements. So
    # the values must pass a G-test, or be piled against 0, where no Gaussian will do.
    deviance, df = 2 * (times @ np.log(times / len(values)) - ll), len(distinct)
    fits = deviance < df + 4 * math.sqrt(2 * df)
    return family if fits or distinct[times.argmax()] <= 1 else Gaussian()


def _likeliest(families: list[Part], values: Floats, most: float = math.inf) -> Part:
    """Each must plainly beat those before it. Densities count up to ``most``.

    For whole numbers that is 0, so that a density stands for a probability.
    """

    def ll(family: Part) -> float:
        model = calibrate(family, values)
        return float(model.lprs(model.mle(model.ss(values)), values).clip(max=most).sum())

    best, to_beat = families[0], ll(families[0]) if families[1:] else 0.0
    for family in families[1:]:
        if (own := ll(family)) > to_beat + _PLAIN:
            best, to_beat = family, own
    return best


def _of_counts(counts: Floats, times: Ints) -> tuple[Part, float]:
    """The family of these counts, and the log-likelihood of its mixture of least BIC.

    Counts vary more than a Poisson's if they are noisier, or are of several groups. A learner
    should find the groups, so the shape is that within them.
    """
    from scipy.optimize import minimize

    def mean_cost(logs: Floats) -> float:
        shape, (means, weights) = math.exp(logs[0]), np.exp(logs[1:]).reshape(2, -1, 1)
        odds = counts * np.log(means / (means + shape)) - shape * np.log1p(means / shape)
        mixed = np.logaddexp.reduce(odds + np.log(weights / weights.sum()))
        return (
            -float(times @ (mixed + lgamma(counts + shape) - lgamma(shape) - lgamma(counts + 1)))
            / n
        )

    def fit(k: int) -> Floats:
        middles = counts[times.cumsum().searchsorted(n * (np.arange(k) + 0.5) / k)]
        start = np.array([0, *np.log(middles + np.arange(1, k + 1) / (k + 1)), *np.zeros(k)])
        bounds = [(-7.0, _LOG_POISSON), *[(-7.0, 37.0)] * k, *[(-7.0, 7.0)] * k]
        return minimize(mean_cost, start, method="L-BFGS-B", bounds=bounds).x

    n = int(times.sum())
    best = fit(1)
    for more in map(fit, range(2, _MOST_GROUPS + 1)):
        if mean_cost(more) + math.log(n) / n >= mean_cost(best):
            break
        best = more
    noisier = mean_cost(np.append(_LOG_POISSON, best[1:])) > mean_cost(best) + _PLAIN / n
    shape = float(f"{math.exp(best[0]):.3g}")
    return NegativeBinomial(shape) if noisier else Poisson(), -n * mean_cost(best)
