"""Kernels over the states of a float form (see ``_float_form``). Importing this loads numba.

States are the columns of a C-contiguous ``(packed.width, capacity)`` matrix, so that one field of
many states is contiguous and loops over them vectorise. A state of zeros is empty. Moments stay
centred, by the updates of Welford and of Chan, so no offset in the data costs precision.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from fmodel._engine._float_form import (
    ADDRESS,
    BOUND,
    COLUMN,
    COLUMNS,
    CONSTANT,
    CONSTANTS,
    EVIDENCE,
    EVIDENCE_ADDRESS,
    FIELD,
    FIELDS,
    MESSAGE,
    MOMENTS,
    SHAPE,
    TALLY,
    PackedForm,
)
from fmodel._engine._message_length import two_part_length
from fmodel._engine.kernels._jit import address_of, helper, helper_with, kernel, primitive
from fmodel.core import Floats

_two_part_length = helper(two_part_length)
_folded = helper_with(forceinline=True, _nrt=False)


@_folded
def unsigned(index: int) -> int:
    """An index that numba need not check for counting from the end.

    Do no arithmetic on it: with a signed integer it makes a float.
    """
    return np.uint64(index)  # type: ignore[return-value]


@_folded
def span(start: int, stop: int) -> range:
    """``range`` of ``unsigned`` indices, without which a loop does not vectorise."""
    return range(unsigned(start), unsigned(stop))


def _emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    word = ir.IntType(64)  # the pointers are passed as integers of the same size
    address, *words = (builder.zext(a, word) if a.type != word else a for a in arguments)
    pointer = ir.FunctionType(ir.VoidType(), [word] * len(words)).as_pointer()
    builder.call(builder.inttoptr(address, pointer), words)
    return context.get_dummy_value()


@primitive(_emit_call)
def _call(address: int, *words: int) -> None:
    """Call the C function at an address."""
    raise NotImplementedError("only compiled code has such addresses")


@_folded
def block_costs_between(
    packed: PackedForm, b: int, states: Floats, start: int, stop: int, what: int, out: Floats
) -> None:
    """``out[start:stop]`` = block ``b``'s cost of each of those states."""
    blocks, stride = packed.blocks, states.shape[1]
    _call(
        blocks[b, EVIDENCE_ADDRESS if what == EVIDENCE else ADDRESS],
        address_of(states) + 8 * (stride * blocks[b, FIELD] + start),
        blocks[b, FIELDS],
        stride,
        stop - start,
        address_of(packed.constants) + 8 * blocks[b, CONSTANT],
        blocks[b, CONSTANTS],
        what == BOUND,
        address_of(out) + 8 * start,
    )
    if what == MESSAGE:
        dof, volume, locations = packed.codes[b, 0], packed.codes[b, 1], packed.codes[b, 2]
        for j in span(start, stop):
            out[j] = _two_part_length(dof, volume, locations, states[blocks[b, FIELD], j], out[j])


@_folded
def costs_between(
    packed: PackedForm, states: Floats, start: int, stop: int, what: int, out: Floats, spare: Floats
) -> None:
    """``out[start:stop]`` = the costs of those states. ``spare`` is overwritten.

    If either lies just after the states in memory, LLVM fears an overlap and does not vectorise.
    So make them the first rows of the states' own matrix.
    """
    block_costs_between(packed, 0, states, start, stop, what, out)
    for b in range(1, len(packed.blocks)):
        block_costs_between(packed, b, states, start, stop, what, spare)
        for j in span(start, stop):
            out[j] += spare[j]


@_folded
def add_number(x: float, states: Floats, field: int, start: int, stop: int) -> None:
    """``_add_moments`` for one column, in one loop with one division."""
    for j in span(start, stop):
        n, dx = states[field, j] + 1, x - states[field + 1, j]
        step = dx / n
        states[field, j] = n
        states[field + 1, j] += step
        states[field + 2, j] += dx * (dx - step)


@_folded
def _add_moments(
    items: Floats, i: int, column: int, k: int, states: Floats, field: int, start: int, stop: int
) -> None:
    product = field + 1 + k
    for a in range(k):
        for b in range(a, k):
            x, y = items[i, column + a], items[i, column + b]
            for j in span(start, stop):
                n = states[field, j]
                dx, dy = x - states[field + 1 + a, j], y - states[field + 1 + b, j]
                states[product, j] += (n - 1) / n * dx * dy
            product += 1
    for a in range(k):
        x = items[i, column + a]
        for j in span(start, stop):
            states[field + 1 + a, j] += (x - states[field + 1 + a, j]) / states[field, j]


@_folded
def add_item(packed: PackedForm, i: int, states: Floats, start: int, stop: int) -> None:
    """Add item ``i`` to each of the states from ``start`` to ``stop``."""
    items, blocks = packed.items, packed.blocks
    for b in range(len(blocks)):
        column, k, field = blocks[b, COLUMN], blocks[b, COLUMNS], blocks[b, FIELD]
        if math.isnan(items[i, column]):
            continue
        if blocks[b, SHAPE] == MOMENTS and k == 1:
            add_number(items[i, column], states, field, start, stop)
            continue
        for j in span(start, stop):
            states[field, j] += 1
        if blocks[b, SHAPE] == MOMENTS:
            _add_moments(items, i, column, k, states, field, start, stop)
        elif blocks[b, SHAPE] == TALLY:
            category = field + 1 + int(items[i, column])
            for j in span(start, stop):
                states[category, j] += 1
        else:
            for a in range(k):
                x = items[i, column + a]
                for j in span(start, stop):
                    states[field + 1 + a, j] += x


_BATCH = 72  # states to cost in one call; a power of two would crowd the cache


@kernel
def note_costs(
    packed: PackedForm, state: Floats, first: int, step: int, what: int, out: Floats
) -> None:
    """Add the items ``first, first + step, ...`` to a state, and note its cost after each."""
    states, spare = np.empty((packed.width, _BATCH)), np.empty(_BATCH)
    for done in range(0, len(out), _BATCH):
        count = min(_BATCH, len(out) - done)
        for j in range(count):
            add_item(packed, first + step * (done + j), state, 0, 1)
            for field in range(packed.width):
                states[field, unsigned(j)] = state[field, 0]
        costs_between(packed, states, 0, count, what, out[done:], spare)
