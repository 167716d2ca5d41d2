"""Exact sums of doubles, and of their products.

Every double is an integer over a power of two, so such sums fit Python's integers. Adding, removing
and merging are then exact and in any order equal, and an estimate rounds once, at the end.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import pairwise
from operator import mul, or_
from typing import TypeAlias

import numpy as np

from fmodel._engine import worth_compiling
from fmodel.core import Floats, Ints
from fmodel.core._support import read_only
from fmodel.models.statistics._exact_digits import MOST_ROWS, bands, digit_sums, weighted_digit_sums

Dyadics: TypeAlias = tuple[tuple[int, ...], int]
"""Numerators, and the power of two that they are all over."""

Pairs: TypeAlias = tuple[tuple[int, int], ...]
_RunSums: TypeAlias = Callable[[Floats, Pairs, Sequence[int]], list[Dyadics]]

_FEW_TERMS = 300  # up to here plain Python is as quick as NumPy
_FEW_ROWS = 8  # and so it is for fewer rows than this, however wide
_MANY_ROWS = 500_000  # from here the kernel, which is five times as quick, is loaded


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
    sums = [(x << left) + sign * (y << right) for x, y in zip(a[0], b[0], strict=True)]
    return tuple(sums), scale


def product_sums(values: Floats, pairs: Pairs, weights: Floats | None) -> Dyadics:
    """For each pair (i, j), the sum over the rows of ``weight * z[i] * z[j]``.

    ``z`` is the row with a 1 in front. The pairs start with (0, 0), which gives the count, and then
    (0, j) for each column, which gives its sum.
    """
    n = len(values)
    if n * len(pairs) <= _FEW_TERMS or n < _FEW_ROWS or not values.size:
        return plain_product_sums(values, pairs, weights)
    if weights is not None:
        parts = (_weighted(values[rows], pairs, weights[rows]) for rows in bands(weights))
        return lowest_terms(*reduce(added, parts, ((0,) * len(pairs), 0)))
    return lowest_terms(*run_sums(values, pairs, [n])[0])


def _weighted(values: Floats, pairs: Pairs, weights: Floats) -> Dyadics:
    few = len(values) * len(pairs) <= _FEW_TERMS
    found = None if few else weighted_digit_sums(values, _as_array(pairs), weights)
    return plain_product_sums(values, pairs, weights) if found is None else lowest_terms(*found)


def run_sums(values: Floats, pairs: Pairs, ends: Sequence[int]) -> list[Dyadics]:
    """``product_sums`` of the rows up to the first end, those from there to the next, and so on."""
    if len(values) >= _MANY_ROWS and worth_compiling(math.inf):
        return _in_chunks(values, pairs, ends, max(2**17 // values.shape[1], MOST_ROWS), _compiled)
    return _in_chunks(values, pairs, ends, MOST_ROWS, _by_numpy)


def _in_chunks(
    values: Floats, pairs: Pairs, ends: Sequence[int], size: int, sums: _RunSums
) -> list[Dyadics]:
    """Take so many rows at a time that they stay in cache, and no sum overflows."""
    totals: dict[int, Dyadics] = {}
    for start in range(0, ends[-1] if ends else 0, size):
        stop = min(start + size, ends[-1])
        first, last = bisect_right(ends, start), bisect_left(ends, stop)
        own_ends = [end - start for end in (*ends[first:last], stop)]
        for run, part in enumerate(sums(values[start:stop], pairs, own_ends), first):
            totals[run] = added(totals[run], part) if run in totals else part
    return [totals.get(run) or ((0,) * len(pairs), 0) for run in range(len(ends))]


def _compiled(values: Floats, pairs: Pairs, ends: Sequence[int]) -> list[Dyadics]:
    from fmodel.models.statistics._exact_kernel import compiled_digit_sums

    if (found := compiled_digit_sums(values, _as_array(pairs), ends)) is None:
        return _in_chunks(values, pairs, ends, MOST_ROWS, _by_numpy)
    return [(tuple(numerators), found[1]) for numerators in found[0]]


def _by_numpy(values: Floats, pairs: Pairs, ends: Sequence[int]) -> list[Dyadics]:
    if (found := digit_sums(values, _as_array(pairs), ends)) is None:
        return [plain_product_sums(values[a:b], pairs, None) for a, b in pairwise([0, *ends])]
    return [(tuple(numerators), found[1]) for numerators in found[0]]


def plain_product_sums(values: Floats, pairs: Pairs, weights: Floats | None) -> Dyadics:
    n, k = values.shape
    cells, scale = dyadics(values.ravel().tolist())
    z = [(1 << scale,) * n, *(cells[j::k] for j in range(k))]
    if weights is None:
        return lowest_terms([sum(map(mul, z[i], z[j])) for i, j in pairs], 2 * scale)
    w, extra = dyadics(weights.tolist())
    sums = [sum(map(mul, w, map(mul, z[i], z[j]))) for i, j in pairs]
    return lowest_terms(sums, 2 * scale + extra)


@lru_cache(maxsize=32)
def _as_array(pairs: Pairs) -> Ints:
    return read_only(pairs, np.int64)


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
