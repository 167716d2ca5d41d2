"""Kernels over many states at once, which are the columns of a matrix. Importing loads numba."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from fmodel._engine import COLUMNS, FIELD, FIELDS, MOMENTS, SHAPE, PackedForm
from fmodel._engine.kernels import (
    add_item,
    cached,
    costs_between,
    inline,
    kernel,
    span,
    unsigned,
)
from fmodel.core import Floats

F = TypeVar("F", bound=Callable[..., object])

_BATCH = 72  # states to cost in one call; a power of two would crowd the cache


def borrowing(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return cast(F, cached(numba.njit, function, nogil=True, _nrt=False))


@borrowing
def cost_each(
    packed: PackedForm, states: Floats, start: int, stop: int, what: int, out: Floats, spare: Floats
) -> None:
    """``costs_between``, compiled once for all the callers that can afford a call."""
    costs_between(packed, states, start, stop, what, out, spare)


@inline
def copy_column(source: Floats, i: int, target: Floats, j: int) -> None:
    for field in range(len(source)):
        target[field, unsigned(j)] = source[field, unsigned(i)]


@inline
def copy_columns(source: Floats, start: int, stop: int, rows: int, target: Floats, to: int) -> None:
    """Copy the first ``rows`` rows of some columns, so that the first lands in column ``to``."""
    for field in range(rows):
        for j in span(0, stop - start):
            target[field, unsigned(to) + j] = source[field, unsigned(start) + j]


@borrowing
def blend(
    packed: PackedForm, states: Floats, start: int, stop: int, weights: Floats, out: Floats
) -> None:
    """``out[:, j]`` = ``states[:, j] + weights[j] * out[:, j]``, as statistics."""
    blocks = packed.blocks
    for b in range(len(blocks)):
        field = blocks[b, FIELD]
        if blocks[b, SHAPE] == MOMENTS:
            _blend_moments(blocks[b, COLUMNS], field, states, start, stop, weights, out)
        else:
            for f in range(field, field + blocks[b, FIELDS]):
                for j in span(start, stop):
                    out[f, j] = states[f, j] + weights[j] * out[f, j]


@inline
def _blend_moments(
    k: int, field: int, states: Floats, start: int, stop: int, weights: Floats, out: Floats
) -> None:
    """Chan's update. The last row of ``out`` holds the share of the weight that ``out`` brings."""
    share, product = len(out) - 1, field + 1 + k
    for j in span(start, stop):
        gained = weights[j] * out[field, j]
        out[field, j] = states[field, j] + gained
        out[share, j] = gained / (out[field, j] if gained != 0 else 1.0)
    for a in range(field + 1, field + 1 + k):
        for j in span(start, stop):
            out[a, j] -= states[a, j]
    for a in range(field + 1, field + 1 + k):
        for b in range(a, field + 1 + k):
            for j in span(start, stop):
                between = states[field, j] * out[share, j] * out[a, j] * out[b, j]
                out[product, j] = states[product, j] + weights[j] * out[product, j] + between
            product += 1
    for a in range(field + 1, field + 1 + k):
        for j in span(start, stop):
            out[a, j] = states[a, j] + out[share, j] * out[a, j]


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
            copy_column(state, 0, states, j)
        costs_between(packed, states, 0, count, what, out[done:], spare)
