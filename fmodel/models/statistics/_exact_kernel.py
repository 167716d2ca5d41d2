"""``_exact_digits.digit_sums`` compiled, for very long batches. Importing this loads numba.

It uses four digits of 22 bits, so it declines a column that spans more than 88.
"""

import math
from collections.abc import Sequence

import numpy as np

from fmodel._engine.kernels import helper_with, kernel_with
from fmodel.core import Floats, Ints
from fmodel.models.statistics._exact_digits import carried, over_one_scale

_BITS = 22
_STEP = 2.0**_BITS
_ROWS = 512  # 4 products of two digits of at most 2**21, this many times, are at most 2**53

_reordered = helper_with(fastmath={"reassoc", "contract"}, _nrt=False)


@_reordered
def _cut(values: Floats, scale: float, digits: Floats, sums: Ints) -> bool:
    """Write a column in digits and add up each place. False if some bits were left over."""
    a = b = c = d = left = 0.0
    for i in range(len(values)):
        x = values[i] * scale
        left += (x == 0) & (values[i] != 0)
        digits[0, i] = w = np.rint(x)
        x = (x - w) * _STEP
        digits[1, i] = y = np.rint(x)
        x = (x - y) * _STEP
        digits[2, i] = z = np.rint(x)
        x = (x - z) * _STEP
        digits[3, i] = x
        left += x != np.rint(x)
        a, b, c, d = a + w, b + y, c + z, d + x
    for place, total in enumerate((a, b, c, d)):
        sums[3 + place] += int(total)
    return left == 0


@_reordered
def _multiply(p: Floats, q: Floats, rows: int, sums: Ints) -> None:
    """Long multiplication of two columns of digits, summed over the rows, with no carries."""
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


@kernel_with(_nrt=False)
def _fill(
    columns: Floats, bits: Ints, pairs: Ints, ends: Ints, powers: Ints, digits: Floats, sums: Ints
) -> bool:
    """Set the power of two that scales each column, and the sums by run, pair and place."""
    k, start = len(columns), 0
    for j in range(k):
        most = 0
        for i in range(bits.shape[1]):
            magnitude = bits[j, i] & ((1 << 63) - 1)
            most = magnitude if magnitude > most else most
        power = _BITS - 1 - ((most >> 52) - 1022)
        powers[j] = 1000 if power > 1000 else power
    for run in range(len(ends)):
        while start < ends[run]:
            stop = start + _ROWS if start + _ROWS < ends[run] else ends[run]
            sums[run, 0, 6] += stop - start
            for j in range(k):
                scale = math.ldexp(1.0, powers[j])
                if not _cut(columns[j, start:stop], scale, digits[j], sums[run, 1 + j]):
                    return False
            for p in range(1 + k, len(pairs)):
                left, right = digits[pairs[p, 0] - 1], digits[pairs[p, 1] - 1]
                _multiply(left, right, stop - start, sums[run, p])
            start = stop
    return True


def compiled_digit_sums(
    values: Floats, pairs: Ints, ends: Sequence[int]
) -> tuple[list[list[int]], int] | None:
    """The sums fit 64 bits for up to 2**18 rows."""
    columns = np.ascontiguousarray(values.T).view()
    columns.flags.writeable = False  # so that one compiled version serves every array
    powers, digits = np.empty(len(columns), np.int64), np.empty((len(columns), 4, _ROWS + 8))
    sums = np.zeros((len(ends), len(pairs), 7), np.int64)
    if not _fill(columns, columns.view(np.int64), pairs, np.array(ends), powers, digits, sums):
        return None
    totals = carried(sums.transpose(2, 0, 1), _BITS)
    return over_one_scale(totals, pairs, (powers + 3 * _BITS).tolist())
