"""The gamma distribution of positive numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    State,
    larger,
    lgamma,
    log,
    smaller,
    wallace_freeman,
    where,
)
from fmodel.core import Batch, Description, Floats, Real
from fmodel.core._batches import reals, require_each
from fmodel.core._support import positive
from fmodel.models.families._bases import SumsFamily, scipy_law
from fmodel.models.families._calibration import resolution_of
from fmodel.models.families._normal import sd_within
from fmodel.models.families._prior import Prior
from fmodel.models.statistics import Sums, steady_log

# The gamma's likelihood equations and their integral, for NumPy and for compiled code alike.
#
# Data enters by its ``mean`` and its ``spread``: the log of the mean less the mean of the logs.

FINEST = 2.0**-16
"""The finest resolution, relative to the mean. Below it the spread is lost in rounding."""
_SHIFT = 12  # from here on, the series for the digamma function has every digit
_LEAST_ITEMS = 1.5  # that a fitted prior is worth about the shape; fewer would spoil the integral
_STEP, _BELOW, _ABOVE = 0.7, 16, 8  # the trapezoid rule's nodes, in standard deviations


def _spread_at(k: Floats) -> tuple[Floats, Floats]:
    """The spread that a shape leads one to expect, ``ln k - digamma(k)``; and its slope in ln k."""
    x = k + _SHIFT
    r = 1 / (x * x)
    series = 1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r * (1 / 132 - r / 47.4))))
    value = 0.5 / x + r * series - np.log1p(_SHIFT / k)
    slope = _SHIFT / (k * x) - 0.5 * r - r / x * (1 / 6 - r * (1 / 30 - r / 42))
    for i in range(_SHIFT):
        inverse = 1 / (k + i)
        value, slope = value + inverse, slope - inverse * inverse
    return value, k * slope


def _stirling(k: Floats | float) -> Floats:
    """``k ln k - k - ln Gamma(k)``, without the cancellation at large k."""
    r = 1 / (k * k)
    series = log(k / math.tau) / 2 - (1 / 12 - r * (1 / 360 - r / 1260)) / k
    return where(k < 50, k * log(k) - k - lgamma(k), series)


def mean_ll(shape: Floats | float, excess: Floats | float, spread: Floats | float) -> Floats:
    """The mean of ``lpr(x) + ln x``, where ``excess`` is the log of data's mean over theta's."""
    return np.add(_stirling(shape), shape * (excess - np.expm1(smaller(excess, 709.0)) - spread))


def free_shape(spread: Floats) -> Floats:
    """The shape of greatest likelihood, by Newton's method on ``1 / shape``."""
    k = (3 - spread + np.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    for _ in range(3):  # the first guess is within 2%
        value, slope = _spread_at(k)
        k = k / (1 + (value - spread) / slope)
    return k


def _least_sds(mean: Floats, resolution: float) -> Floats:
    """The mean, in units of the least standard deviation that is allowed."""
    return math.sqrt(12) * smaller(larger(mean / resolution, 1e-100), 1 / FINEST)


def floored_fit(mean: Floats, spread: Floats, resolution: float) -> tuple[Floats, Floats]:
    """The shape and the ``excess`` of greatest likelihood, at a variance of rounding or more."""
    sds = _least_sds(mean, resolution)
    k = sds * sds
    floored = _spread_at(k)[0] > spread
    step = where(floored, 1.0, 0.0)
    for _ in range(100):  # the best shape among the gammas of the least variance
        if not np.any(where(np.abs(step) > 1e-10, 1.0, 0.0)):  # numba 0.61 fails on a lone bool
            break
        value, slope = _spread_at(k)
        u = sds / np.sqrt(k)
        step = where(floored, (value - spread + (1 - u) / 2 + log(u)) / (0.5 - u / 4 - slope), 0.0)
        k = k * np.exp(step)
    free = free_shape(where(floored, 1.0, spread))
    return where(floored, k, free), where(floored, log(sds / np.sqrt(k)), 0.0)


def _floored_spread(mean: Floats, mean_log: Floats, resolution: float) -> Floats:
    sds = _least_sds(mean, resolution)
    return larger(log(mean) - mean_log, smaller(0.5 / (sds * sds), 0.5))


def log_normaliser(n: Floats, total: Floats, logs: Floats, resolution: float) -> Floats:
    """The log of the likelihood of some items, integrated over ``ln rate`` and ``sqrt(shape)``.

    The integral over the rate is a gamma function. The one over ``ln shape`` is smooth, with a
    single peak, so the trapezoid rule around that peak is right to about four digits or better.
    """
    spread = _floored_spread(total / n, logs / n, resolution)
    k, step = free_shape(spread), _STEP * np.sqrt(2 / n)
    peak, area = _log_integrand(k, n, spread), 0.0 * k
    for node in range(-_BELOW, _ABOVE + 1):
        area = area + np.exp(_log_integrand(k * np.exp(node * step), n, spread) - peak)
    return peak + log(area * step)


def _log_integrand(k: Floats, n: Floats, spread: Floats) -> Floats:
    return n * (_stirling(k) - k * spread) - _stirling(n * k) + log(k) / 2


def lpr(shape: float, rate: float, x: Floats) -> Floats:
    """``shape * ln(rate * x) - rate * x - ln Gamma(shape) - ln x``, safe for a large shape."""
    excess = log(x) - (math.log(shape) - math.log(rate))
    return mean_ll(shape, 0.0, 0.0) + shape * (excess - np.expm1(excess)) - log(x)


def _mean_and_spread(s: State) -> tuple[Floats, Floats]:
    """From the count and the sums of ``x`` and of ``ln x``."""
    mean = s[1] / s[0]
    return mean, larger(0.0, log(mean) - s[2] / s[0])


def cost(s: State, constants: Floats) -> Floats:
    mean, spread = _mean_and_spread(s)
    shape, excess = floored_fit(mean, spread, constants[0])
    return -s[0] * mean_ll(shape, excess, spread)


def fitted_lprs(states: Floats, columns: Floats, constants: Floats) -> Floats:
    mean, spread = _mean_and_spread(states)
    shape, excess = floored_fit(mean, spread, constants[0])
    return mean_ll(shape[:, None], columns[1] - (np.log(mean) - excess)[:, None], 0.0)


def bound(s: State, constants: Floats) -> Floats:
    return where(log(s[1] / s[0]) > s[2] / s[0], cost(s, constants), -math.inf)


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``-log_evidence`` under the conjugate prior: the likelihood of the prior's items."""
    after = log_normaliser(prior[0] + s[0], prior[1] + s[1], prior[2] + s[2], constants[0])
    return log_normaliser(prior[0], prior[1], prior[2], constants[0]) - after


def fitted_evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``evidence_cost``, where the prior has one weight about the mean and another about the shape.

    The integral is the same, but for a factor that the mean's own weight brings.
    """
    n, on_mean, on_shape = s[0], constants[-2], _LEAST_ITEMS + constants[-1]
    own, expected = s[1] / n, prior[1] / prior[0]
    pooled = (n * own + on_mean * expected) / (n + on_mean)
    before = _floored_spread(expected, prior[2] / prior[0], constants[0])
    spreads = on_shape * before + n * larger(log(own) - s[2] / n, 0.0)
    after = (spreads + n * log(pooled / own) + on_mean * log(pooled / expected)) / (on_shape + n)
    best, step = free_shape(after), _STEP * np.sqrt(2 / (on_shape + n))
    peak, area = _log_integrand(best, on_shape + n, after), 0.0 * best
    for node in range(-_BELOW, _ABOVE + 1):
        k = best * np.exp(node * step)
        factor = _stirling((on_shape + n) * k) - _stirling(on_shape * k)
        factor = factor + _stirling(on_mean * k) - _stirling((on_mean + n) * k)
        area = area + np.exp(_log_integrand(k, on_shape + n, after) + factor - peak)
    logs = on_shape * prior[2] / prior[0]
    alone = log_normaliser(on_shape + 0 * logs, on_shape * expected, logs, constants[0])
    return alone - peak - log(area * step)


_CONJUGATE = BuiltinFormulas(cost, evidence_cost, bound, passes=130)
_FITTED = BuiltinFormulas(cost, fitted_evidence_cost, bound, passes=130)


@dataclass(frozen=True)
class GammaTheta:
    """A gamma's parameters. Its mean is ``shape / rate``."""

    shape: float
    rate: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", positive("a gamma's shape", self.shape))
        object.__setattr__(self, "rate", positive("a gamma's rate", self.rate))


class GammaSums(Sums):
    """The statistic of ``Gamma``: the sums of ``x`` and of ``ln x``."""

    _size = 3

    def _spread(self) -> float:
        """The log of the mean less the mean of the logs; 0 if that is only their rounding."""
        logs = self.mean(1)
        spread = math.log(self.mean()) - logs
        return spread if abs(spread) > 2.0**-50 * (1 + abs(logs)) else 0.0

    def _with_spread(self, spread: float) -> Self:
        return self._of_numbers([self.n, self.total(), self.n * (math.log(self.mean()) - spread)])

    def _has_spread(self) -> bool:
        return self._spread() > 0 and self.n > 0.5  # with less, the prior piles up at a shape of 0

    def _possible(self) -> bool:
        if self.numerators[0] <= 0:
            return super()._possible()
        return self.mean() > 0 and (
            self._spread() == 0 if self._is_one_item() else self._spread() >= 0
        )


@final
@dataclass(frozen=True, repr=False)
class Gamma(SumsFamily[Real, GammaTheta, GammaSums]):
    """Positive numbers of unknown size and skew.

    With a ``resolution``, ``mle`` keeps the variance at or above ``resolution**2 / 12``.

    >>> model = Gamma()
    >>> theta = model.mle(model.ss([1, 2, 9]))
    >>> round(theta.shape, 3), round(theta.rate, 3)
    (1.324, 0.331)
    """

    resolution: float | None = None

    width: ClassVar[None] = None
    dof = 2
    _empty = GammaSums((0, 0, 0))
    _usual_weights = 2.0, 2.0
    _base_sign: ClassVar[int] = -1

    def __post_init__(self) -> None:
        self._positive_if_given("resolution")

    @property
    def description(self) -> Description[GammaTheta]:
        return Description(
            "reals",
            distribution=lambda thetas: scipy_law(
                "gamma", a=[t.shape for t in thetas], scale=[1 / t.rate for t in thetas]
            ),
            resolution=self.resolution,
            means=lambda thetas: np.array([theta.shape / theta.rate for theta in thetas]),
        )

    def ll(self, s: GammaSums, theta: GammaTheta, /) -> float:
        if not self._own(s).n:
            return 0.0
        excess = math.log(s.mean()) - (math.log(theta.shape) - math.log(theta.rate))
        with np.errstate(all="ignore"):
            return s.n * float(mean_ll(np.array(theta.shape), excess, s._spread())) - s.total(1)

    def mle(self, s: GammaSums, /) -> GammaTheta:
        mean, spread = self._nonempty(s).mean(), np.array(max(s._spread(), 0.0))
        with np.errstate(all="ignore"):
            shape, excess = map(float, floored_fit(np.array(mean), spread, self._constants[0]))
        return GammaTheta(shape, shape * math.exp(excess) / mean)

    def sample(self, theta: GammaTheta, size: int, rng: np.random.Generator, /) -> Floats:
        return np.maximum(rng.gamma(theta.shape, 1 / theta.rate, size), math.ulp(0))

    def posterior_mean(self, s: GammaSums, /) -> GammaTheta:
        """The mle of these items with the prior's, whose spread counts by its own weight."""
        pooled, prior = self._posterior(s), self._required_prior("posterior_mean").imagined
        if not self._is_fitted:
            return self.mle(pooled)
        on_mean, on_shape = self._weights[0], _LEAST_ITEMS + self._weights[1]
        spreads = pooled.n * pooled._spread() + (on_shape - on_mean) * prior._spread()
        return self.mle(pooled._with_spread(spreads / (on_shape + s.n)))

    def _fitted_prior(
        self, prior: Prior[GammaSums], parts: Sequence[GammaSums]
    ) -> Prior[GammaSums]:
        fitted = replace(self, _prior=replace(prior, weights=self._usual_weights))
        return SumsFamily._fitted_prior(fitted, prior, parts)

    def _centre(self, overall: GammaSums, parts: Sequence[GammaSums]) -> GammaSums:
        sizes, sds = [s.n for s in parts], [math.sqrt(max(s._spread(), 0)) for s in parts]
        within = sd_within(sizes, sds, math.sqrt(overall._spread()), FINEST)
        return overall._with_spread(within**2)

    def _stretched(self, centre: GammaSums, factors: Sequence[float]) -> GammaSums:
        return centre._with_spread(factors[0] * centre._spread())

    @property
    def _formulas(self) -> BuiltinFormulas:
        return _FITTED if self._is_fitted else _CONJUGATE

    @property
    def _constants(self) -> Sequence[float]:
        return [self.resolution or math.ulp(0)]

    @property
    def _fitted_lprs(self) -> Callable[[Floats, Floats, Floats], Floats]:
        return fitted_lprs

    def _estimates(self, s: Floats) -> dict[str, Floats]:
        mean, spread = _mean_and_spread(s)
        shape, excess = floored_fit(mean, spread, self._constants[0])
        return {"shape": shape, "rate": shape * np.exp(excess) / mean}

    def _read(self, xs: Batch[Real]) -> Floats:
        values = reals(xs)
        wanted = "a gamma's item must be above 0, so mend it or use Exponential or Gaussian"
        return require_each(values, values > 0, wanted)

    def _features(self, values: Floats) -> Floats:
        return np.column_stack([values, steady_log(values)])

    def _lprs(self, theta: GammaTheta, values: Floats) -> Floats:
        return lpr(theta.shape, theta.rate, values)

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, for the data's range and any shape that fits."""
        resolution = self.resolution or resolution_of(np.append(values, 0.0))
        least, most = float(values.min()), float(values.max())
        means = max(math.log(most) - math.log(least), 1)
        shapes = 1 + math.sqrt(24) * min(most / resolution, 1 / FINEST)
        code = wallace_freeman(2, math.log(means * shapes))
        return replace(self, resolution=resolution, _code=code)
