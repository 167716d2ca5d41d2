"""Loops along a chunk of points, each simple enough for the compiler to vectorise."""

import math

import numpy as np

from fmodel._engine.kernels import helper_with
from fmodel.core import Floats

_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10  # ln 2 - _LN2_HIGH
_LEAST_EXPONENT = -300.0  # smaller shares count as 0, which keeps slow subnormals out of the sums

fused = helper_with(_nrt=False, fastmath={"contract"})
"""A helper in which a product and a sum may be rounded as one."""


@fused
def exponentiate(x: Floats, size: int) -> None:
    """``x = exp(x)``, for x up to 700. A call to ``math.exp`` would not vectorise."""
    for i in range(size):
        clipped = x[i] if x[i] > _LEAST_EXPONENT else _LEAST_EXPONENT
        twos = np.floor(clipped * (1 / math.log(2)) + 0.5)
        rest = clipped - twos * _LN2_HIGH - twos * _LN2_LOW
        series = 0.0
        for coefficient in _TAYLOR:
            series = series * rest + coefficient
        exponent = np.float64(twos + (2.0**52 + 1023)).view(np.int64)
        power = np.int64(exponent << 52).view(np.float64)
        x[i] = series * power if x[i] > _LEAST_EXPONENT else 0.0


@helper_with(_nrt=False, fastmath={"contract", "reassoc"})
def dot(x: Floats, y: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += x[i] * y[i]
    return total


@fused
def fill(out: Floats, value: float, size: int) -> None:
    for i in range(size):
        out[i] = value


@fused
def shift(out: Floats, x: Floats, by: float, size: int) -> None:
    for i in range(size):
        out[i] = x[i] + by


@fused
def add_multiple(out: Floats, factor: float, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] += factor * x[i]


@fused
def multiply(out: Floats, x: Floats, y: Floats, size: int) -> None:
    for i in range(size):
        out[i] = x[i] * y[i]
