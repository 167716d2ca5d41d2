"""The arithmetic in which costs are written, so that one formula serves every path.

Under NumPy each function takes a vector, with one entry for each state. Compiled, it takes one
number. A formula therefore chooses with ``where``, and never with ``if``.
"""

import math
from typing import Protocol, overload

import numpy as np

from fmodel.core import Bools, Floats


class State(Protocol):
    """A state as a formula reads it. Each field is a number, or a vector under NumPy."""

    def __getitem__(self, field: int, /) -> Floats: ...

    def __len__(self) -> int: ...


def log(x: Floats | float) -> Floats:
    return np.asarray(np.log(x))


def lgamma(x: Floats | float) -> Floats:
    """``ln Gamma(x)``."""
    from scipy.special import gammaln

    return np.asarray(gammaln(x))


def i0e(x: Floats | float) -> Floats:
    """The Bessel function ``I0(x)``, times ``exp(-x)``."""
    from scipy import special

    return np.asarray(special.i0e(x))


def i1e(x: Floats | float) -> Floats:
    """The Bessel function ``I1(x)``, times ``exp(-x)``."""
    from scipy import special

    return np.asarray(special.i1e(x))


def where(condition: Bools | bool, yes: Floats | float, no: Floats | float) -> Floats:
    return np.where(condition, yes, no)


def larger(a: Floats | float, b: Floats | float) -> Floats:
    """The larger of two values; ``b`` if either is NaN."""
    return where(a > b, a, b)


def smaller(a: Floats | float, b: Floats | float) -> Floats:
    """The smaller of two values; ``b`` if either is NaN."""
    return where(a < b, a, b)


def log_beta(a: Floats | float, b: Floats | float) -> Floats:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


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
