"""The gamma's likelihood equations, in plain Python that serves ``mle`` and also compiles.

Data enters through its ``mean`` and its ``gap``: the log of the mean less the mean of the logs.
"""

import math

FINEST = 2.0**-16
"""The finest resolution, relative to the mean. Below it the gap is lost in the rounding of logs."""


def _digamma_gap(k: float) -> tuple[float, float]:
    """``ln k - digamma(k)``, and its derivative in ``ln k``."""
    x, value, slope = k, 0.0, 0.0
    while x < 12:
        value, slope, x = value + 1 / x, slope - 1 / (x * x), x + 1
    r = 1 / (x * x)
    series = 1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r * (1 / 132 - r / 47.4))))
    value += math.log(k / x) + 0.5 / x + r * series
    slope += (1 / k - 1 / x) - 0.5 * r - r / x * (1 / 6 - r * (1 / 30 - r / 42))
    return value, k * slope


def _stirling(k: float) -> float:
    """``k ln k - k - ln Gamma(k)``, without the cancellation at large k."""
    if k < 50:
        return k * math.log(k) - k - math.lgamma(k)
    r = 1 / (k * k)
    return math.log(k / math.tau) / 2 - (1 / 12 - r * (1 / 360 - r / 1260)) / k


def mean_ll(shape: float, excess: float, gap: float) -> float:
    """The mean of ``lpr(x) + ln x``, where ``excess`` is the log of data's mean over theta's."""
    return _stirling(shape) + shape * (excess - math.expm1(min(excess, 709.0)) - gap)


def free_shape(gap: float) -> float:
    """The shape of greatest likelihood, by Newton's method on ``1 / shape``."""
    k = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(20):
        value, slope = _digamma_gap(k)
        step = (value - gap) / slope
        k /= 1 + step
        if abs(step) < 1e-9:
            break
    return k


def _edge_shape(sds: float, gap: float) -> float:
    """The best shape among gammas of the least variance, when the mean is ``sds`` least sds."""
    k = sds * sds
    for _ in range(100):
        value, slope = _digamma_gap(k)
        u = sds / math.sqrt(k)
        step = (value - gap + (1 - u) / 2 + math.log(u)) / (0.5 - u / 4 - slope)
        k *= math.exp(step)
        if abs(step) < 1e-10:
            break
    return k


def floored_fit(mean: float, gap: float, resolution: float) -> tuple[float, float]:
    """The shape and the ``excess`` of greatest likelihood, at a variance of rounding or more."""
    sds = math.sqrt(12) * min(max(mean / resolution, 1e-100), 1 / FINEST)
    if _digamma_gap(sds * sds)[0] <= gap:
        return free_shape(gap), 0.0
    shape = _edge_shape(sds, gap)
    return shape, math.log(sds / math.sqrt(shape))
