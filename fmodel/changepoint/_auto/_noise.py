"""The noise that a reading leaves: an autoregression, and the nats that it takes to state."""

import math
from typing import NamedTuple

import numpy as np

from fmodel.changepoint._auto._constants import ORDER, PER_TERM
from fmodel.changepoint._auto._lines import TINY
from fmodel.core import Floats

_LAPLACE = math.log(2) + 1 - math.log(2 * math.pi * math.e) / 2  # its entropy less a Gaussian's


class Noise(NamedTuple):
    """An autoregression. Its innovations are what the past does not foretell."""

    variance: float
    coefficients: Floats
    innovations: Floats
    innovation_variance: float
    cost: float
    """``-ll`` and the price of the coefficients, less a constant for each item."""

    @property
    def autocorrelation(self) -> float:
        """The sum of the coefficients: 0 for independent noise, and 1 for a random walk."""
        return float(self.coefficients.sum())

    @property
    def long_run(self) -> float:
        """The variance that independent noise would need for its long averages to vary as much."""
        returning = max(1 - self.autocorrelation, 1 / len(self.innovations))
        return max(self.variance, self.innovation_variance / returning**2)


def autoregression(left: Floats, fitted: int, floor: float, most: int = ORDER) -> Noise:
    """The order that BIC prefers, by Burg's method, with Gaussian or Laplace innovations.

    ``fitted`` parameters were already spent on the values, and no variance falls below ``floor``.
    """
    n, coefficients, start_up = len(left), np.zeros(0), 0.0
    ahead = behind = left
    variance = unforetold = max(float(left @ left) / max(n - fitted, 1), floor)
    best = Noise(variance, coefficients, left, variance, n / 2 * math.log(variance))
    for order in range(1, min(most, (n - fitted) // PER_TERM) + 1):
        ahead, behind = ahead[1:], behind[:-1]
        energy = float(ahead @ ahead + behind @ behind)
        if energy <= 2 * n * floor or order > len(best.coefficients) + 2:
            break
        partial = 2 * float(ahead @ behind) / energy
        ahead, behind = ahead - partial * behind, behind - partial * ahead
        coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
        smaller = max(unforetold * (1 - partial**2), floor)
        start_up += order / 2 * math.log(unforetold / smaller)  # the first values have no past
        unforetold = smaller
        cost = (n * math.log(smaller) + order * math.log(n)) / 2 + start_up
        if cost < best.cost:
            best = Noise(variance, coefficients, ahead, smaller, cost)
    return best._replace(cost=best.cost - _tails(best.innovations, floor))


def _tails(innovations: Floats, floor: float) -> float:
    """The nats saved by heavy tails, so that a few large values are weak evidence."""
    n = len(innovations)
    if (square := float(innovations @ innovations) / n) <= floor:
        return 0.0
    size = max(float(np.abs(innovations).mean()), math.sqrt(floor))
    return max(n * (math.log(math.sqrt(square) / size) - _LAPLACE) - math.log(n) / 2, 0.0)


def overlap(innovations: Floats) -> float:
    """The nats saved by stating the columns together, so that no evidence is counted twice.

    The innovations have a variance of 1, unless it was at its floor, and are 0 where missing.
    """
    n = int(np.count_nonzero(innovations, axis=1).min())
    sizes = np.linalg.norm(innovations, axis=1, keepdims=True)
    units = innovations / np.maximum(sizes, math.sqrt(n / 2 + TINY))
    correlation = units @ units.T
    np.fill_diagonal(correlation, 1.0)
    return -n / 2 * float(np.log(np.maximum(np.linalg.eigvalsh(correlation), 1e-6)).sum())
