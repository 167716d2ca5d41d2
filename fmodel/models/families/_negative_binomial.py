"""The negative binomial distribution of counts that vary more than a Poisson's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, final

import numpy as np

from fmodel._engine import BuiltinFormulas, State, lgamma, log_beta, wallace_freeman, xlogy
from fmodel.core import Batch, CapabilityError, Description, Floats, Ints, Real
from fmodel.core._batches import as_weights
from fmodel.core._support import non_negative
from fmodel.models.families._bases import CountFamily, NonNegativeSums, log_factorials, scipy_law
from fmodel.models.families._geometric import failures_cost
from fmodel.models.families._prior import RATE_WEIGHTS

# Estimating a negative binomial's shape from a series whose level may change.
#
# Given their total, two counts of one mean and shape are split as a beta-binomial, whatever the
# mean is. So the likelihood of the splits between neighbours depends on the shape alone.

_LEAST, _MOST = 1e-3, 1e6  # of the shape
_POISSON = 100  # a shape of so many times the count adds a hundredth to a Poisson's variance
_MOST_PAIRS = 4000  # they fix the shape to within a few percent
_MOST_GROUPS, _MOST_COUNTS = 5, 1000  # more distinct counts are replaced by their quantiles
_ACROSS_A_CHANGE = 0.01  # the share of pairs that may be split in any way at all


def shape_from_neighbours(counts: Floats) -> float:
    """The shape of greatest conditional likelihood; the greatest shape if the data cannot tell."""
    starts = np.unique(np.linspace(0, max(len(counts) - 2, 0), _MOST_PAIRS).astype(np.intp))
    pairs = np.column_stack([counts[starts], counts[np.minimum(starts + 1, len(counts) - 1)]])
    pairs, repeats = np.unique(np.sort(pairs, axis=1), axis=0, return_counts=True)
    a, b = pairs.T
    uniform = log_beta(a + 1, b + 1)

    def likelihoods(shapes: Floats) -> Floats:
        odds = log_beta(a + shapes, b + shapes) - log_beta(shapes, shapes) - uniform
        return np.asarray(np.logaddexp(odds, math.log(_ACROSS_A_CHANGE)) @ repeats)

    def best_of(log_shapes: Floats) -> float:
        found = likelihoods(np.exp(log_shapes)[:, None])
        return float(log_shapes[np.flatnonzero(found >= found.max() - 1e-4)[-1]])

    coarse, step = np.linspace(*_log_shapes(float(np.median(counts))), 22, retstep=True)
    fine = best_of(coarse) + np.linspace(-step, step, 41)
    return math.exp(best_of(fine.clip(coarse[0], coarse[-1])))


def _log_shapes(usual: float) -> tuple[float, float]:
    return math.log(_LEAST), math.log(max(_MOST, _POISSON * usual))


def shape_within_groups(
    counts: Floats, repeats: Floats, price: float
) -> tuple[float, float, float]:
    """The shape of some distinct counts in order, within the groups that they themselves show.

    It maximises the likelihood of a mixture of a few means, each of which must gain ``price`` nats.
    The log-likelihood follows, and then that of Poissons with those means.
    """
    from scipy.optimize import minimize
    from scipy.special import digamma

    def quantiles(size: int) -> Floats:
        return counts[repeats.cumsum().searchsorted(n * (np.arange(size) + 0.5) / size)]

    def cost(logs: Floats) -> tuple[float, Floats]:
        """An item's mean, and its gradient in the logs of the shape, the means and the weights."""
        shape, (means, weights) = math.exp(logs[0]), np.exp(logs[1:]).reshape(2, -1, 1)
        weights, falls = weights / weights.sum(), np.log1p(means / shape)
        joint = np.log(weights) - xs * np.log1p(shape / means) - shape * falls
        shares = np.exp(joint - (mixed := np.logaddexp.reduce(joint))) * chances
        pulls = shape * (shares * (xs - means) / (shape + means)).sum(axis=1)
        rise = shape * (chances @ (digamma(xs + shape) - digamma(shape)) - (shares * falls).sum())
        slopes = np.array([rise - pulls.sum(), *pulls, *(shares.sum(axis=1) - weights[:, 0])])
        return -float(chances @ (mixed + log_base(shape, xs))), -slopes

    def fit(middles: Floats) -> Floats:
        """From a shape that is narrower the more groups there are, so that they do not merge."""
        k = len(middles)
        start = np.log([k * k, *(middles + np.arange(1, k + 1) / (k + 1)), *np.ones(k)])
        bounds = [(least, most), *[(-7.0, 44.0)] * k, *[(-7.0, 7.0)] * k]
        return minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x

    n, xs, chances = float(repeats.sum()), counts, repeats / repeats.sum()
    if len(counts) > _MOST_COUNTS:
        xs, chances = quantiles(_MOST_COUNTS), np.full(_MOST_COUNTS, 1 / _MOST_COUNTS)
    least, most = _log_shapes(float(chances @ xs))
    starts = [*map(quantiles, range(1, _MOST_GROUPS + 1)), xs[[0, -1]]]
    best = min(map(fit, starts), key=lambda logs: n * cost(logs)[0] + price * len(logs) / 2)
    own, poisson = -n * cost(best)[0], -n * cost(np.append(most, best[1:]))[0]
    return math.exp(best[0] if own > poisson + 1e-4 else most), own, poisson


def ll(mean: float, shape: float, n: Floats | float, total: Floats) -> Floats:
    return xlogy(total, mean / (shape + mean)) - n * shape * math.log1p(mean / shape)


def log_base(shape: float, x: Floats) -> Floats:
    return lgamma(x + shape) - lgamma(shape) - log_factorials(x)


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle. Each item counts the failures before ``shape`` successes."""
    return failures_cost(constants[0] * s[0], s[1])


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    """Under a beta prior on the chance of success, which tends to that of ``Poisson``."""
    shape, expected = constants[0], prior[1] / prior[0]
    items = constants[-1] * (1 / shape + 1 / expected)
    a, b = 1 + shape * items, expected * items
    return log_beta(a, b) - log_beta(a + shape * s[0], b + s[1])


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomialSums(NonNegativeSums):
    """The statistic of ``NegativeBinomial``: the sums of ``x`` and of the base measure.

    The base measure depends on the shape, so the statistic serves only models of that shape.
    """

    shape: float | None = None

    _size = 3

    def _shape(self) -> tuple[object, ...]:
        return *super()._shape(), self.shape


@final
@dataclass(frozen=True, repr=False)
class NegativeBinomial(CountFamily[NegativeBinomialSums]):
    """Counts with the variance ``mean + mean**2 / shape``. Theta is the mean.

    Calibration estimates a shape that is not given. In a series it compares each count with the
    next, so changes in level do not move it. Items that have no order, as in a tree or a mixture,
    get the shape within the groups that the counts themselves show.

    >>> model = NegativeBinomial(shape=2)
    >>> model.mle(model.ss([0, 2, 10]))
    4.0
    """

    shape: float | None = None

    _formulas = BuiltinFormulas(cost, evidence_cost, passes=8)
    _usual_weights = RATE_WEIGHTS
    _base_sign = 1

    def __post_init__(self) -> None:
        self._positive_if_given("shape")

    @property
    def description(self) -> Description[float]:
        return Description(
            "counts",
            distribution=lambda means: scipy_law(
                "nbinom", n=self._known_shape, p=1 / (1 + np.divide(means, self._known_shape))
            ),
            means=np.array,
        )

    def _ll(self, theta: float, s: State) -> Floats:
        return ll(non_negative("the mean", theta), self._known_shape, s[0], s[1])

    def _bases(self, values: Floats) -> Floats:
        return np.zeros(len(values)) if self.shape is None else log_base(self.shape, values)

    def _worth(self, s: NegativeBinomialSums) -> float:
        return s.total() / (1 + s.mean() / self._known_shape)

    def sample(self, theta: float, size: int, rng: np.random.Generator, /) -> Ints:
        shape = self._known_shape
        return rng.poisson(rng.gamma(shape, non_negative("the mean", theta) / shape, size))

    def calibrated_on(self, xs: Batch[Real], weights: Batch[Real], /) -> Self:
        """``calibrated``, for weighted items, which have no order."""
        own = as_weights(weights, len(values := self._read(xs)))
        if (shape := self.shape) is None and own.any():
            distinct, places = np.unique(values, return_inverse=True)
            price = 2 * math.log(max(own.sum(), 2))  # twice BIC's, for a mean and a weight
            shape = shape_within_groups(distinct, np.bincount(places, own).astype(float), price)[0]
        return CountFamily.calibrated_on(replace(self, shape=shape), xs, weights)

    @property
    def _known_shape(self) -> float:
        if self.shape is None:
            raise CapabilityError(
                "NegativeBinomial has no likelihood until its shape is known; "
                "give it, as in NegativeBinomial(shape=5), or use model.calibrated(xs)"
            )
        return self.shape

    @cached_property
    def _empty(self) -> NegativeBinomialSums:
        return NegativeBinomialSums((0, 0, 0), shape=self.shape)

    @property
    def _constants(self) -> Sequence[float]:
        return [self._known_shape]

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, for means up to the greatest count."""
        shape = self.shape or shape_from_neighbours(values)
        volume = 2 * math.sqrt(shape) * math.asinh(math.sqrt(max(values.max(), 1) / shape))
        return replace(self, shape=shape, _code=wallace_freeman(1, math.log(volume)))
