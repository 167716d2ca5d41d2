"""The von Mises distribution of angles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, final

import numpy as np

from fmodel._engine import (
    BuiltinFormulas,
    State,
    i0e,
    i1e,
    larger,
    log,
    smaller,
    wallace_freeman,
    where,
)
from fmodel.core import Batch, Description, Floats, Real
from fmodel.core._batches import reals
from fmodel.core._support import finite, non_negative
from fmodel.models.families._bases import SumsFamily
from fmodel.models.families._calibration import resolution_of
from fmodel.models.statistics import Sums

# The von Mises likelihood equation and its integral, for NumPy and for compiled code alike.
#
# Data enters through its ``deficit``: 1 less the length of the mean of its unit vectors.

_STEP, _BELOW, _ABOVE = 0.7, 14, 9  # the trapezoid rule's nodes, in standard deviations


def free_concentration(deficit: Floats) -> Floats:
    """The concentration of greatest likelihood: Newton's method on ``I1 / I0 = 1 - deficit``."""
    length = larger(1 - deficit, 1e-100)
    k = length * (2 - length * length) / (larger(deficit, 1e-4) * (1 + length))
    for _ in range(3):
        mean = i1e(k) / i0e(k)
        k = k - (mean - length) / (1 - mean * mean - mean / k)
    return where(deficit < 1e-4, 0.5 / deficit + 0.25 + 0.375 * deficit, k)  # the series is exact


def log_normaliser(n: Floats, deficit: Floats) -> Floats:
    """The log of the likelihood of ``n`` items, integrated over ``k * (cos mean, sin mean)``.

    The integral over the mean is a Bessel function. The one over ``ln k`` is smooth, with a single
    peak, so the trapezoid rule around that peak is right to about four digits or better.
    """
    k = (1 + 3 / n) * free_concentration(deficit)
    k = np.sqrt(k * k + 4 / n)
    step = _STEP / np.sqrt(2 + n / 2 * k * k / (1 + k * k))
    peak, total = _log_integrand(k, n, deficit), 0.0 * step
    for node in range(-_BELOW, _ABOVE + 1):
        total = total + np.exp(_log_integrand(k * np.exp(node * step), n, deficit) - peak)
    return peak + log(total * step)


def _log_integrand(k: Floats, n: Floats, deficit: Floats) -> Floats:
    return log(k * k * i0e(k * n * (1 - deficit))) - n * (k * deficit + log(i0e(k)))


_LOG_TAU = math.log(math.tau)
_MOST_CONCENTRATED = 1e10  # past this, the spread is lost in the rounding of cosines


def lpr(mean: float, concentration: float, x: Floats) -> Floats:
    """``k * cos(x - mean) - ln(2 pi I0(k))``, written so that a large k loses no digits."""
    versine: Floats = 2 * np.sin((x - mean) / 2) ** 2
    return -concentration * versine - log(i0e(concentration)) - _LOG_TAU


def deficit_of(n: Floats, cosines: Floats, sines: Floats) -> Floats:
    """1 less the length of the mean of the items' unit vectors."""
    return 1 - np.sqrt(cosines * cosines + sines * sines) / n


def best_concentration(deficit: Floats, most: float) -> Floats:
    return smaller(free_concentration(larger(deficit, 0.25 / most)), most)


def cost(s: State, constants: Floats) -> Floats:
    """``-ll`` at the mle, whose concentration is at most ``constants[0]``."""
    deficit = deficit_of(s[0], s[1], s[2])
    k = best_concentration(deficit, constants[0])
    return s[0] * (k * deficit + log(i0e(k)) + _LOG_TAU)


def evidence_cost(s: State, constants: Floats, prior: State) -> Floats:
    """``-log_evidence`` under the conjugate prior: the likelihood of the prior's items."""
    n, least = prior[0] + s[0], 0.5 / constants[0]
    before = log_normaliser(prior[0], larger(deficit_of(prior[0], prior[1], prior[2]), least))
    after = log_normaliser(n, larger(deficit_of(n, prior[1] + s[1], prior[2] + s[2]), least))
    return before - after + s[0] * _LOG_TAU


@dataclass(frozen=True)
class VonMisesTheta:
    """A direction in radians, and how closely angles gather about it. 0 is the uniform law."""

    mean: float
    concentration: float

    def __post_init__(self) -> None:
        concentration = non_negative("a von Mises' concentration", self.concentration)
        object.__setattr__(self, "mean", finite("a von Mises' mean", self.mean))
        object.__setattr__(self, "concentration", concentration)


class VonMisesSums(Sums):
    """The statistic of ``VonMises``: the sums of ``cos x`` and of ``sin x``."""

    _size = 3

    def _has_spread(self) -> bool:
        return math.hypot(self.mean(0), self.mean(1)) < 1 - 2.0**-48

    def _possible(self) -> bool:
        n, cosines, sines = self.numerators
        return super()._possible() and cosines**2 + sines**2 <= n * n + (n * n >> 48)


@final
@dataclass(frozen=True, repr=False)
class VonMises(SumsFamily[Real, VonMisesTheta, VonMisesSums]):
    """Angles in radians, such as headings or times of day. The mean is from ``-pi`` to ``pi``.

    ``mle`` keeps the concentration at or below 1e10, and ``12 / resolution**2`` if that is given.

    >>> model = VonMises()
    >>> theta = model.mle(model.ss([6.0, 0.1, 0.5]))
    >>> round(theta.mean, 3), round(theta.concentration, 2)
    (0.105, 10.18)
    """

    resolution: float | None = None

    width: ClassVar[None] = None
    dof = 2
    _empty = VonMisesSums((0, 0, 0))
    _formulas = BuiltinFormulas(cost, evidence_cost, passes=150)

    def __post_init__(self) -> None:
        self._positive_if_given("resolution")

    @property
    def description(self) -> Description[VonMisesTheta]:
        return Description("angles", resolution=self.resolution)

    def ll(self, s: VonMisesSums, theta: VonMisesTheta, /) -> float:
        along = self._own(s).total(0) * math.cos(theta.mean) + s.total(1) * math.sin(theta.mean)
        k = theta.concentration
        return k * (along - s.n) - s.n * (math.log(i0e(k)) + _LOG_TAU)

    def mle(self, s: VonMisesSums, /) -> VonMisesTheta:
        one_item = np.array([1.0, self._nonempty(s).mean(0), s.mean(1)])
        return VonMisesTheta(*map(float, self._estimates(one_item).values()))

    def sample(self, theta: VonMisesTheta, size: int, rng: np.random.Generator, /) -> Floats:
        return rng.vonmises(theta.mean, theta.concentration, size)

    @property
    def _constants(self) -> Sequence[float]:
        return [12 / max((self.resolution or 0.0) ** 2, 12 / _MOST_CONCENTRATED)]

    def _estimates(self, s: Floats) -> dict[str, Floats]:
        k = best_concentration(deficit := deficit_of(*s), self._constants[0])
        mean = np.arctan2(s[2] / s[0], s[1] / s[0])
        return {"mean": mean, "concentration": np.where(deficit < 1, k, 0 * deficit)}

    def _read(self, xs: Batch[Real]) -> Floats:
        return reals(xs)

    def _features(self, values: Floats) -> Floats:
        """The complex exponential takes one item at a time, so any batch gives the same bits."""
        points = np.exp(1j * values)
        return np.column_stack([points.real, points.imag])

    def _lprs(self, theta: VonMisesTheta, values: Floats) -> Floats:
        return lpr(theta.mean, theta.concentration, values)

    def _calibrated(self, values: Floats) -> Self:
        """The message length has Jeffreys' prior, for every concentration that can fit."""
        model = replace(self, resolution=self.resolution or min(resolution_of(values), 1.0))
        volume = math.tau * math.sqrt(2 * model._constants[0])
        return model._coded(wallace_freeman(2, math.log(volume)))
