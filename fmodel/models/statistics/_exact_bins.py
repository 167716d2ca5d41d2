"""``product_sums`` for any large batch: weighted, or with values from subnormal to 1e308.

Each double is written as a 61-bit integer times a power of 256. The product of two or three of
those integers is added to a wide accumulator that is kept for its power, a *bin*, so nothing is
rounded and nothing can overflow. Python then adds up the few bins.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from fmodel._engine.kernels import address_of, inline, kernel, primitive
from fmodel.core import Floats, Ints

_ROWS = 512  # the rows that are unpacked at a time, so that they stay in cache
_WORDS = 4  # the 64-bit words of a bin
_BIAS = 1075  # a double is its mantissa times 2 ** (its exponent field - _BIAS)
_MAGNITUDE = (1 << 63) - 1


def _emit_add_product(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, first, second, *third = arguments
    double, wide = ir.IntType(128), ir.IntType(64 * _WORDS)
    product = builder.mul(builder.sext(first, double), builder.sext(second, double))
    product = builder.sext(product, wide)
    for factor in third:
        product = builder.mul(product, builder.sext(factor, wide))
    cell = builder.inttoptr(address, wide.as_pointer())
    builder.store(builder.add(builder.load(cell, align=8), product), cell, align=8)
    return context.get_dummy_value()


@primitive(_emit_add_product)
def _add_product(address: int, *factors: int) -> None:
    """Add the exact product of two or three integers to the bin at an address."""


@inline
def _powers(bits: Ints) -> tuple[int, int]:
    """The least and the greatest power of 256 among the doubles that are not zero."""
    least, most = _MAGNITUDE, 0
    for i in range(len(bits)):
        magnitude = bits[i] & _MAGNITUDE
        least, most = min(least, magnitude if magnitude else _MAGNITUDE), max(most, magnitude)
    return min(least, most) >> 55, most >> 55


@inline
def _unpack(bits: Ints, least: int, integers: Ints, offsets: Ints) -> None:
    """Each double's integer, and how many bytes its bin lies past the bin of the least power."""
    for i in range(len(bits)):
        field = (bits[i] >> 52) & 2047
        mantissa = (bits[i] & ((1 << 52) - 1)) | ((field > 0) << 52)
        integer = mantissa << (max(field, 1) & 7)
        integers[i] = -integer if bits[i] < 0 else integer
        offsets[i] = max((field >> 3) - least, 0) * 8 * _WORDS


@inline
def _add_sum(bins: int, rows: int, integers: Ints, offsets: Ints, a: int, b: int) -> None:
    for i in range(rows):
        _add_product(bins + offsets[a, i] + offsets[b, i], integers[a, i], integers[b, i])


@inline
def _add_weighted_sum(bins: int, rows: int, integers: Ints, offsets: Ints, a: int, b: int) -> None:
    w = len(integers) - 1
    for i in range(rows):
        address = bins + offsets[a, i] + offsets[b, i] + offsets[w, i]
        _add_product(address, integers[a, i], integers[b, i], integers[w, i])


@kernel
def _fill_bins(values: Ints, pairs: Ints, weights: Ints) -> tuple[NDArray[np.int64], int, int]:
    """The bins of each pair, and the least power among the values and among the weights."""
    n, k = values.shape
    least, most = _powers(values.reshape(-1))
    least_weight, most_weight = _powers(weights)
    bins = np.zeros((len(pairs), 2 * (most - least) + most_weight - least_weight + 1, _WORDS), "i8")
    integers = np.ones((k + 2, min(n, _ROWS)), np.int64)  # the ones, the columns, the weights
    offsets = np.zeros_like(integers)
    for start in range(0, n, _ROWS):
        rows = min(_ROWS, n - start)
        for j in range(k):
            _unpack(values[start : start + rows, j], least, integers[1 + j], offsets[1 + j])
        _unpack(weights[start : start + rows], least_weight, integers[-1], offsets[-1])
        for p in range(len(pairs)):
            address = address_of(bins) + p * bins.strides[0]
            if len(weights):
                _add_weighted_sum(address, rows, integers, offsets, pairs[p, 0], pairs[p, 1])
            elif p > 0:
                _add_sum(address, rows, integers, offsets, pairs[p, 0], pairs[p, 1])
    if not len(weights):
        bins[0, 0, 0] = n
    return bins, least, least_weight


def _bits(values: Floats) -> Ints:
    bits = np.ascontiguousarray(values).view(np.int64)
    bits.flags.writeable = False  # so that one compiled version serves every array
    return bits


_NO_WEIGHTS = _bits(np.empty(0))


def binned_product_sums(
    values: Floats, pairs: Ints, weights: Floats | None
) -> tuple[list[int], int]:
    """The numerators of the sums, and their scale, which may be negative."""
    bins, least, least_weight = _fill_bins(
        _bits(values), pairs, _NO_WEIGHTS if weights is None else _bits(weights)
    )
    raw, size, depth = bins.tobytes(), 8 * _WORDS, bins.shape[1]
    unit = 8 * least - _BIAS  # the exponent of a value's integer in the first bin
    lowest = min(0, 2 * unit)
    sums = []
    for p, (i, j) in enumerate(pairs.tolist()):
        total = 0
        for at in range(size * (p * depth + depth - 1), size * p * depth - 1, -size):
            total = (total << 8) + int.from_bytes(raw[at : at + size], "little", signed=True)
        sums.append(total << unit * ((i > 0) + (j > 0)) - lowest)
    return sums, -lowest - (0 if weights is None else 8 * least_weight - _BIAS)
