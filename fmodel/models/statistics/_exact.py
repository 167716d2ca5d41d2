"""Exact sums of doubles, and of their products.

Every double is an integer over a power of two, so such sums fit Python's integers. Adding, removing
and merging are then exact and in any order equal, and an estimate rounds once, at the end.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, reduce
from operator import mul, or_
from typing import TypeAlias

import numpy as np

from fmodel.core import Floats, Ints

Dyadics: TypeAlias = tuple[tuple[int, ...], int]
"""Numerators, and the power of two that they are all over."""

Pairs: TypeAlias = tuple[tuple[int, int], ...]

_FEW_TERMS = 100  # up to here plain Python is as quick as a compiled call
_NOT_WORTH_LOADING = 10_000  # and up to here it takes a millisecond, where numba takes a second
_MOST_ROWS = 2**15  # in one compiled call, so that the rows stay in cache and no sum overflows


def lowest_terms(numerators: Sequence[int], scale: int) -> Dyadics:
    """The one way to write these numbers with the least scale that is 0 or more."""
    if scale < 0:
        return tuple(m << -scale for m in numerators), 0
    bits = reduce(or_, numerators, 1 << scale)
    shift = (bits & -bits).bit_length() - 1
    return tuple([m >> shift for m in numerators]), scale - shift


def dyadics(values: Iterable[float | Fraction]) -> Dyadics:
    """Doubles, or sums and products of them, over one power of two."""
    ratios = [value.as_integer_ratio() for value in values]
    bits = max([d for _, d in ratios], default=1).bit_length()
    return tuple([m << bits - d.bit_length() for m, d in ratios]), bits - 1


def added(a: Dyadics, b: Dyadics, sign: int = 1) -> Dyadics:
    """``a + sign * b``, number by number."""
    scale = max(a[1], b[1])
    left, right = scale - a[1], scale - b[1]
    return tuple(
        [(x << left) + sign * (y << right) for x, y in zip(a[0], b[0], strict=True)]
    ), scale


def product_sums(values: Floats, pairs: Pairs, weights: Floats | None) -> Dyadics:
    """For each pair (i, j), the sum over the rows of ``weight * z[i] * z[j]``.

    ``z`` is the row with a 1 in front. The pairs start with (0, 0), which gives the count, and then
    (0, j) for each column, which gives its sum.
    """
    few = _FEW_TERMS if "numba" in sys.modules else _NOT_WORTH_LOADING
    if len(values) * len(pairs) <= few or not len(values):
        return plain_product_sums(values, pairs, weights)
    if len(values) > _MOST_ROWS:
        spans = [slice(start, start + _MOST_ROWS) for start in range(0, len(values), _MOST_ROWS)]
        parts = (
            product_sums(values[s], pairs, None if weights is None else weights[s]) for s in spans
        )
        return reduce(added, parts)
    return lowest_terms(*_compiled()(values, _as_array(pairs), weights))


@cache
def _compiled() -> Callable[[Floats, Ints, Floats | None], tuple[list[int], int]]:
    from fmodel.models.statistics._exact_bins import binned_product_sums
    from fmodel.models.statistics._exact_slices import sliced_product_sums

    def sums(values: Floats, pairs: Ints, weights: Floats | None) -> tuple[list[int], int]:
        quick = sliced_product_sums(values, pairs) if weights is None else None
        return quick or binned_product_sums(values, pairs, weights)

    return sums


def plain_product_sums(values: Floats, pairs: Pairs, weights: Floats | None) -> Dyadics:
    n, k = values.shape
    cells, scale = dyadics(values.ravel().tolist())
    z = [(1 << scale,) * n, *(cells[j::k] for j in range(k))]
    if weights is None:
        return lowest_terms([sum(map(mul, z[i], z[j])) for i, j in pairs], 2 * scale)
    w, extra = dyadics(weights.tolist())
    sums = [sum(map(mul, w, map(mul, z[i], z[j]))) for i, j in pairs]
    return lowest_terms(sums, 2 * scale + extra)


@cache
def _as_array(pairs: Pairs) -> Ints:
    return np.array(pairs, dtype=np.int64)


def ratio(top: int, bottom: int) -> float:
    """The nearest double to ``top / bottom``, which may be infinite. ``bottom`` is positive."""
    try:
        return top / bottom
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def root_ratio(top: int, bottom: int) -> float:
    """The nearest double to ``sqrt(top / bottom)``, even if the quotient is too large for one."""
    shift = 58 - (top.bit_length() - bottom.bit_length()) // 2
    if shift < 0:
        shift = 0
    square, rest = divmod(top << 2 * shift, bottom)
    root = math.isqrt(square)
    # The root has bits to spare, and an odd last bit tells the rounding that more would follow.
    return ratio(root | (rest > 0 or root * root < square), 1 << shift)


def steady_log(values: Floats) -> Floats:
    """The logarithm, the same to the last bit in any batch. NumPy's may vary with the layout."""
    from scipy.special import xlogy

    return np.asarray(xlogy(1.0, values), dtype=np.float64)
