"""``product_sums`` for ordinary large batches, in vectorised floating point and still exact.

Each column is scaled by a power of two and cut into four slices of 22 bits. Slices are small whole
numbers, so a block's sums of their products stay below 2**53, where doubles do not round, in any
order. A column that spans more than 88 bits does not fit, and goes to ``_exact_bins``.
"""

import math

import numpy as np

from fmodel._engine.kernels import kernel, reordered
from fmodel.core import Floats, Ints

_BITS = 22
_STEP = 2.0**_BITS
_ROWS = 512  # 4 products of two slices of at most 2**21, this many times, are at most 2**53


@reordered
def _cut(values: Floats, scale: float, slices: Floats, sums: Ints) -> bool:
    """Slice a column and add up each slice. False if some bits were left over."""
    a = b = c = d = left = 0.0
    for i in range(len(values)):
        x = values[i] * scale
        left += (x == 0) & (values[i] != 0)
        slices[0, i] = w = np.rint(x)
        x = (x - w) * _STEP
        slices[1, i] = y = np.rint(x)
        x = (x - y) * _STEP
        slices[2, i] = z = np.rint(x)
        x = (x - z) * _STEP
        slices[3, i] = x
        left += x != np.rint(x)
        a, b, c, d = a + w, b + y, c + z, d + x
    for place, total in enumerate((a, b, c, d)):
        sums[place] += int(total)
    return left == 0


@reordered
def _multiply(p: Floats, q: Floats, rows: int, sums: Ints) -> None:
    """Long multiplication of two sliced columns, summed over the rows, with no carries."""
    a = b = c = d = e = f = g = 0.0
    for i in range(rows):
        a += p[0, i] * q[0, i]
        b += p[0, i] * q[1, i] + p[1, i] * q[0, i]
        c += p[0, i] * q[2, i] + p[1, i] * q[1, i] + p[2, i] * q[0, i]
        d += p[0, i] * q[3, i] + p[1, i] * q[2, i] + p[2, i] * q[1, i] + p[3, i] * q[0, i]
        e += p[1, i] * q[3, i] + p[2, i] * q[2, i] + p[3, i] * q[1, i]
        f += p[2, i] * q[3, i] + p[3, i] * q[2, i]
        g += p[3, i] * q[3, i]
    for place, total in enumerate((a, b, c, d, e, f, g)):
        sums[place] += int(total)


@kernel
def _exponent(column: Floats) -> int:
    """The power of two that scales the column to below 2**21."""
    most = 0
    for bits in column.view(np.int64):
        most = max(most, bits & ((1 << 63) - 1))
    return min(_BITS - 1 - ((most >> 52) - 1022), 1000)


@kernel
def _sliced_sums(columns: Floats, pairs: Ints) -> tuple[Ints, Ints, bool]:
    """Each pair's sums by place, each column's exponent, and whether everything fitted."""
    k, n = columns.shape
    exponents = np.array([_exponent(columns[j]) for j in range(k)])
    sums, slices = np.zeros((len(pairs), 7), np.int64), np.empty((k, 4, _ROWS + 8))
    for start in range(0, n, _ROWS):
        stop = min(start + _ROWS, n)
        for j in range(k):
            scale = math.ldexp(1.0, exponents[j])
            if not _cut(columns[j, start:stop], scale, slices[j], sums[1 + j]):
                return sums, exponents, False
        for p in range(1 + k, len(pairs)):
            _multiply(slices[pairs[p, 0] - 1], slices[pairs[p, 1] - 1], stop - start, sums[p])
    return sums, exponents, True


def sliced_product_sums(values: Floats, pairs: Ints) -> tuple[list[int], int] | None:
    """The numerators of the sums and their scale, or None if the values span too many bits.

    The sums over the blocks fit 64 bits for up to 2**18 rows.
    """
    columns = np.ascontiguousarray(values.T).view()
    columns.flags.writeable = False  # so that one compiled version serves every array
    sums, exponents, fitted = _sliced_sums(columns, pairs)
    if not fitted:
        return None
    scales = [0, *(exponent + 3 * _BITS for exponent in exponents.tolist())]
    scale = 2 * max(scales)
    numerators = [len(values) << scale]
    for (i, j), (a, b, c, d, e, f, g) in zip(pairs.tolist()[1:], sums.tolist()[1:], strict=True):
        total = (((a << _BITS) + b << _BITS) + c << _BITS) + d
        if i:  # a product has three more places than a sum
            total = (((total << _BITS) + e << _BITS) + f << _BITS) + g
        numerators.append(total << scale - scales[i] - scales[j])
    return numerators, scale
