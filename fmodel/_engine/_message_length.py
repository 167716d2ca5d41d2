"""The Wallace-Freeman message length, in a form that exact and compiled code share.

With prior density h and Fisher information F, stating a theta of d parameters to the best precision
and then the data takes

    -ll + d/2 + ln sqrt(1 + F * kappa**d / h**2)

nats, where kappa is the constant of the best quantising lattice in d dimensions. The "1 +" keeps
the first part from turning negative on little data. Theta is the mle.
"""

import math
from typing import NamedTuple

import numpy as np

from fmodel.core import Floats

_LATTICE_CONSTANTS = {1: 1 / 12, 2: 5 / (36 * math.sqrt(3)), 3: 19 / (192 * math.cbrt(2))}


class Code(NamedTuple):
    """``ln sqrt(F * kappa**d / h**2) == volume + dof/2 * ln n - locations * cost / n``.

    Under a Jeffreys prior ``locations`` is 0. It counts the parameters, such as a Gaussian's mean,
    that have a flat prior and must be stated the more finely the smaller the noise: the cost an
    item is the logarithm of that noise, plus a constant.
    """

    dof: float
    volume: float
    locations: float

    def without(self, offset: float) -> "Code":
        """The code for a cost that leaves out ``offset`` nats an item."""
        return Code(self.dof, self.volume - self.locations * offset, self.locations)


def wallace_freeman(dof: int, log_volume: float, locations: int = 0) -> Code:
    """The code for parameters whose prior covers this volume, in the Fisher metric of one item."""
    if dof == 0:
        return Code(0.0, -math.inf, 0.0)
    if dof in _LATTICE_CONSTANTS:
        lattice = dof / 2 * math.log(_LATTICE_CONSTANTS[dof])
    else:
        lattice = math.log(dof * math.pi) / 2 - dof / 2 * math.log(math.tau * math.e)
        lattice -= np.euler_gamma
    return Code(float(dof), log_volume + lattice, float(locations))


def simplex_code(k: int) -> Code:
    """The code for k probabilities that sum to 1, under Jeffreys' prior."""
    return wallace_freeman(k - 1, k / 2 * math.log(math.pi) - math.lgamma(k / 2))


def two_part_length(dof: float, volume: float, locations: float, n: float, cost: float) -> float:
    """The message length of ``n`` items whose cost, ``-ll`` at the mle, is given."""
    if n <= 0 or math.isinf(cost):
        return cost
    z = volume + dof / 2 * math.log(n) - locations * cost / n
    return cost + dof / 2 + max(z, 0.0) + math.log1p(math.exp(-2 * abs(z))) / 2


def two_part_lengths(code: Code, n: Floats, costs: Floats) -> Floats:
    """``two_part_length`` of many parts at once."""
    z = code.volume + code.dof / 2 * np.log(n) - code.locations * costs / n
    return np.where(np.isinf(costs), costs, costs + code.dof / 2 + np.logaddexp(2 * z, 0) / 2)
