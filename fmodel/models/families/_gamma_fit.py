"""The gamma's likelihood equations and their integral, for NumPy and for compiled code alike.

Data enters through its ``mean`` and its ``spread``: the log of the mean less the mean of the logs.
"""

import math

import numpy as np

from fmodel._engine import larger, lgamma, log, smaller, where
from fmodel.core import Floats

FINEST = 2.0**-16
"""The finest resolution, relative to the mean. Below it the spread is lost in rounding."""
_SHIFT = 12  # from here on, the series for the digamma function has every digit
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


def log_normaliser(n: Floats, total: Floats, logs: Floats, resolution: float) -> Floats:
    """The log of the likelihood of some items, integrated over ``ln rate`` and ``sqrt(shape)``.

    The integral over the rate is a gamma function. The one over ``ln shape`` is smooth, with a
    single peak, so the trapezoid rule around that peak is right to about four digits or better.
    """
    sds = _least_sds(total / n, resolution)
    spread = larger(log(total / n) - logs / n, smaller(0.5 / (sds * sds), 0.5))
    k, step = free_shape(spread), _STEP * np.sqrt(2 / n)
    peak, area = _log_integrand(k, n, spread), 0.0 * k
    for node in range(-_BELOW, _ABOVE + 1):
        area = area + np.exp(_log_integrand(k * np.exp(node * step), n, spread) - peak)
    return peak + log(area * step)


def _log_integrand(k: Floats, n: Floats, spread: Floats) -> Floats:
    return n * (_stirling(k) - k * spread) - _stirling(n * k) + log(k) / 2
