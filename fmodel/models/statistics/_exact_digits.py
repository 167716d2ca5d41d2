"""``product_sums`` with NumPy alone, in floating point and still exact.

Each column is scaled by a power of two and written in digits of a few bits. Digits are small whole
numbers, so the sums of their products stay below 2**53, where doubles do not round, in any order.
Python's integers then put the places together, as in long multiplication.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmodel.core import Floats, Ints

MOST_ROWS = 2**13
_BITS = 21  # MOST_ROWS products of two digits, each at most 2**20, come to at most 2**53
_WEIGHTED_BITS = 14  # and likewise for products of three
_WIDEST = 252  # bits, from the first of a column's largest value to the last of its smallest
_BAND = 28  # weights whose exponents lie this close are written in the same digits


def _digits(columns: Floats, bits: int) -> tuple[Floats, list[int]] | None:
    """The digits by place, column and row; and each column's scale, the power of its last place."""
    tops = np.abs(columns).max(axis=1).tolist()
    powers = [min(bits - 1 - math.frexp(top)[1], 1000) for top in tops]
    rest = columns * np.array([[2.0**power] for power in powers])
    if min(powers) < 0 and np.count_nonzero(rest == 0) != np.count_nonzero(columns == 0):
        return None
    digits = np.empty((_WIDEST // bits, *columns.shape))
    for place, digit in enumerate(digits):
        np.rint(rest, out=digit)
        if (digit == rest).all():
            return digits[: place + 1], [power + bits * place for power in powers]
        rest -= digit
        rest *= 2.0**bits
    return None


def _place_sums(digits: Floats, pairs: Ints, runs: Sequence[tuple[slice, Floats | None]]) -> Ints:
    """By place, run and pair. A run is some of the rows, with whole numbers as their weights."""
    d, k, _ = digits.shape
    i, j = pairs[1 + k :].T - 1
    sums = np.zeros((2 * d - 1, len(runs), len(pairs)), np.int64)
    crossed, ones = len(i) > k, np.ones(digits.shape[2])
    firsts = np.empty((len(runs), d * k))
    seconds = np.empty((len(runs), d * k, d * k) if crossed else (len(runs), d, d, k))
    for run, (rows, weights) in enumerate(runs):
        some = digits[:, :, rows]
        flat = some.reshape(d * k, -1)
        sums[-1, run, 0] = flat.shape[1] if weights is None else weights.sum()
        np.matmul(flat, ones[rows] if weights is None else weights, out=firsts[run])
        if crossed:
            np.matmul(flat if weights is None else flat * weights, flat.T, out=seconds[run])
        elif len(i):
            np.vecdot((some if weights is None else some * weights)[:, None], some, seconds[run])
    sums[d - 1 :, :, 1 : 1 + k] = firsts.reshape(-1, d, k).swapaxes(0, 1)
    if len(i):
        if crossed:
            seconds = seconds.reshape(-1, d, k, d, k).swapaxes(2, 3)[..., i, j]
        for place, products in enumerate(seconds.astype(np.int64).transpose(1, 2, 0, 3)):
            sums[place : place + d, :, 1 + k :] += products
    return sums


def carried(places: NDArray[Any], bits: int) -> NDArray[np.object_]:
    """The integers that have these digits along the first axis."""
    values = np.array([1 << bits * place for place in range(len(places))][::-1], dtype=object)
    return np.asarray(places.astype(object).T @ values).T


def over_one_scale(
    totals: NDArray[np.object_], pairs: Ints, scales: list[int]
) -> tuple[list[Any], int]:
    own = np.array([0, *scales])[pairs].sum(axis=1)
    scale = int(own.max())
    return (totals << (scale - own).astype(object)).tolist(), scale


def digit_sums(
    values: Floats, pairs: Ints, ends: Sequence[int]
) -> tuple[list[list[int]], int] | None:
    """Numerators for each run of rows, and their scale; None if a column spans too many bits."""
    if (written := _digits(np.ascontiguousarray(values.T), _BITS)) is None:
        return None
    runs = [(slice(start, stop), None) for start, stop in pairwise([0, *ends])]
    totals = carried(_place_sums(written[0], pairs, runs), _BITS)
    return over_one_scale(totals, pairs, written[1])


def weighted_digit_sums(
    values: Floats, pairs: Ints, weights: Floats
) -> tuple[list[int], int] | None:
    """The numerators and their scale, which may be negative, for weights of one band."""
    written = _digits(np.ascontiguousarray(values.T), _WEIGHTED_BITS)
    factors = _digits(weights[None], _WEIGHTED_BITS)
    if written is None or factors is None:
        return None
    runs = [(slice(None), digit) for digit in factors[0][:, 0]]
    totals = carried(_place_sums(written[0], pairs, runs), _WEIGHTED_BITS)
    numerators, scale = over_one_scale(carried(totals, _WEIGHTED_BITS), pairs, written[1])
    return numerators, scale + factors[1][0]


def bands(weights: Floats) -> Iterator[Ints]:
    """The rows that have any weight, in groups of at most ``MOST_ROWS`` with like weights."""
    rows = np.flatnonzero(weights)
    exponents = np.frexp(weights[rows])[1]
    band = ((exponents.max(initial=-1074) - exponents) // _BAND).astype(np.uint8)
    for group in np.split(rows[band.argsort(kind="stable")], np.bincount(band).cumsum()[:-1]):
        yield from (group[start : start + MOST_ROWS] for start in range(0, len(group), MOST_ROWS))
