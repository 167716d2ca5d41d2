"""``x * log(y)`` with ``0 * log(0) == 0``, as likelihoods need it."""

import math
from typing import overload

import numpy as np

from fmodel.core import Floats


def log(x: float) -> float:
    """``math.log``, for costs. Compiled, it takes many states at once."""
    return math.log(x)


@overload
def xlogy(x: float, y: float) -> float: ...
@overload
def xlogy(x: Floats, y: Floats | float) -> Floats: ...
@overload
def xlogy(x: float, y: Floats) -> Floats: ...
def xlogy(x: Floats | float, y: Floats | float) -> Floats | float:
    """``x * log(y)``, which is 0 where ``x`` is 0. It takes numbers or arrays, and it compiles.

    >>> xlogy(0, 0), xlogy(2, 1), xlogy(2, 0)
    (0.0, 0.0, -inf)
    """
    if isinstance(x, int | float) and isinstance(y, int | float) and y > 0:
        return x * math.log(y) if x else 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        product: Floats = np.where(np.equal(x, 0), 0.0, np.multiply(x, np.log(y)))
    return product if product.ndim else float(product)
