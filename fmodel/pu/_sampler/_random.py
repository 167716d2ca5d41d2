"""Compiled: random draws from one word of state."""

import math

import numpy as np

from fmodel._engine.kernels import helper
from fmodel.core import Floats
from fmodel.pu._sampler._state import Status

_STEP, _FIRST, _SECOND = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], "u8"
)


@helper
def uniform(status: Status) -> float:
    """A draw from (0, 1), by SplitMix64."""
    status.random = z = status.random + _STEP
    z = (z ^ (z >> 30)) * _FIRST
    z = (z ^ (z >> 27)) * _SECOND
    return (float((z ^ (z >> 31)) >> 12) + 0.5) / 2.0**52


@helper
def below(status: Status, n: int) -> int:
    return int(uniform(status) * n)


@helper
def pick(status: Status, odds: Floats) -> int:
    """An index, drawn in proportion to ``odds``."""
    left = 0.0
    for x in odds:
        left += x
    left *= uniform(status)
    i = -1
    while left > 0 and i < len(odds) - 1:
        i += 1
        left -= odds[i]
    return i


@helper
def log_gamma_draw(status: Status, shape: float) -> float:
    """The logarithm of a draw from the gamma distribution, by the method of Marsaglia and Tsang."""
    d = shape + 2 / 3
    while True:
        z = math.sqrt(-2 * math.log(uniform(status))) * math.cos(2 * math.pi * uniform(status))
        root = 1 + z / math.sqrt(9 * d)
        v = root * root * root
        if v > 0 and math.log(uniform(status)) < z * z / 2 + d - d * v + d * math.log(v):
            return math.log(d * v) + math.log(uniform(status)) / shape
