"""The negative binomial distribution of counts that vary more than a Poisson's."""

import math
from collections.abc import Callable, Sequence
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
_MOST_GROUPS, _EM_STEPS, _STEPS_A_SHAPE = 4, 21, 10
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

    return _likeliest(likelihoods, float(np.median(counts)))


def shape_of_all(counts: Floats, weights: Floats) -> float:
    """The shape within the groups that the counts themselves show. Order plays no part.

    It is that of the best mixture of a few means, each of which must pay twice BIC's price.
    """
    distinct, places = np.unique(counts, return_inverse=True)
    repeats = np.bincount(places, weights).astype(float)
    price = 2 * math.log(max(repeats.sum(), 2))
    most = _MOST_GROUPS if len(distinct) <= _MOST_PAIRS else 1
    best, shape = _mixture_fit(distinct, repeats, 1)
    for groups in range(2, most + 1):
        fit, within = _mixture_fit(distinct, repeats, groups)
        if not fit > best + price:
            break
        best, shape = fit, within
    return shape


def _mixture_fit(counts: Floats, repeats: Floats, groups: int) -> tuple[float, float]:
    """The log-likelihood and the shared shape of a mixture, by EM from evenly spread groups."""
    usual, roots = float(repeats @ counts / repeats.sum()), np.sqrt(counts)
    starts = np.minimum((roots - roots[0]) / max(np.ptp(roots), 1) * groups, groups - 1).astype(int)
    shares, shape = (starts == np.arange(groups)[:, None]) * repeats, _MOST
    for step in range(1 if groups == 1 else _EM_STEPS):
        sizes = np.maximum(shares.sum(axis=1), 1e-300)
        means = (shares @ counts / sizes).tolist()

        def joint(k: float, means: list[float] = means, sizes: Floats = sizes) -> Floats:
            fits = np.array([ll(mean, k, 1, counts) for mean in means]) + log_base(k, counts)
            return np.asarray(fits + np.log(sizes / sizes.sum())[:, None])

        if step % _STEPS_A_SHAPE == 0:
            shape = _likeliest(
                lambda ks: np.array([np.logaddexp.reduce(joint(k)) @ repeats for (k,) in ks]), usual
            )
        totals = np.logaddexp.reduce(terms := joint(shape))
        shares = np.exp(terms - totals) * repeats
    return float(totals @ repeats), shape


def _likeliest(likelihoods: Callable[[Floats], Floats], usual: float) -> float:
    """The best of a column of shapes, on a coarse grid and then on a fine one."""

    def best_of(log_shapes: Floats) -> float:
        found = likelihoods(np.exp(log_shapes)[:, None])
        return float(log_shapes[np.flatnonzero(found >= found.max() - 1e-4)[-1]])

    most = max(_MOST, _POISSON * usual)
    coarse, step = np.linspace(math.log(_LEAST), math.log(most), 22, retstep=True)
    fine = best_of(coarse) + np.linspace(-step, step, 41)
    return math.exp(best_of(fine.clip(coarse[0], coarse[-1])))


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
    get the shape that fits them all, which takes some of the differences between groups for noise.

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
        shape = self.shape or (shape_of_all(values, own) if own.any() else None)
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
