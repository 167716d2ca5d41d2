"""The von Mises likelihood equation and its integral, for NumPy and for compiled code alike.

Data enters through its ``deficit``: 1 less the length of the mean of its unit vectors.
"""

import numpy as np

from fmodel._engine import i0e, i1e, larger, log, where
from fmodel.core import Floats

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
