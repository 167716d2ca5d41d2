"""Logarithms of factorials. Each is computed the same way in any batch, as removal needs."""

import math

import numpy as np

from fmodel._engine import lgamma
from fmodel.core import Floats

_SMALL = np.array([math.log(math.factorial(k)) for k in range(256)])


def log_factorials(counts: Floats) -> Floats:
    """``ln(x!)``. Small counts are looked up, which is quicker and spares importing SciPy."""
    large = counts >= len(_SMALL)
    if not large.any():
        return _SMALL[counts.astype(np.intp)]
    return np.where(large, lgamma(counts + 1), _SMALL[np.where(large, 0, counts).astype(np.intp)])
