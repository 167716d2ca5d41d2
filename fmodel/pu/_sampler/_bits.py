"""Compiled helpers: sets of rows as words, and random numbers from one word of state."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from fmodel._engine.kernels import cached, primitive
from fmodel.core import Floats
from fmodel.pu._state import Words

F = TypeVar("F", bound=Callable[..., object])


def lean(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to its many arrays."""
    return cast(F, cached(numba.njit, function, nogil=True, _nrt=False, no_cfunc_wrapper=True))


def _ctpop(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@primitive(_ctpop, returns="int64")
def popcount(word: np.uint64) -> int:
    return int(word).bit_count()


@lean
def lowest(word: np.uint64) -> int:
    """The position of the lowest bit that is set."""
    return popcount(~word & (word - np.uint64(1)))


@lean
def uniform(state: Words) -> float:
    """A draw from (0, 1), by SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


@lean
def below(state: Words, n: int) -> int:
    return int(uniform(state) * n)


@lean
def pick(state: Words, odds: Floats, total: float) -> int:
    """An index, drawn in proportion to ``odds``, which sum to ``total``."""
    left, last = uniform(state) * total, 0
    for i in range(len(odds)):
        if odds[i] > 0:
            left, last = left - odds[i], i
            if left < 0:
                break
    return last


@lean
def chance(state: Words, log_odds: float) -> bool:
    u = uniform(state)
    return math.log(u / (1 - u)) < log_odds


@lean
def gamma(state: Words, shape: float) -> float:
    """A draw from the gamma distribution, by the method of Marsaglia and Tsang."""
    d = shape + 2 / 3
    while True:
        z = math.sqrt(-2 * math.log(uniform(state))) * math.cos(2 * math.pi * uniform(state))
        v = (1 + z / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(uniform(state)) < z * z / 2 + d - d * v + d * math.log(v):
            return d * v * math.exp(math.log(uniform(state)) / shape)
