"""The compiled sweeps of trees, and the compiled tests of forests. Importing this loads numba."""

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import (
    CONSTANT,
    CONSTANTS,
    COST,
    EVIDENCE,
    FIELD,
    FIELDS,
    MOMENTS,
    SHAPE,
    TALLY,
    PackedForm,
)
from fmodel._engine.kernels import (
    block_costs_between,
    helper,
    helper_with,
    kernel_with,
    span,
    unsigned,
)
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs._level import TINY

SUMS, ORIGINS, WEIGHTS, VALUES = -1, -2, 0, 1
"""The rows of ``room``: the sums so far, the origins, and a stretch of weights and of values."""
_LANES = 8
"""A vector of so many states is costed as quickly as one, so empty states fill up the last."""


@helper
def _sum_up(room: Floats, size: int, k: int, moments: bool, at: int, states: Floats) -> None:
    """``states[:, j]`` = the sums so far, with the first ``j + 1`` items of the stretch."""
    field = 0
    for a in range(k + 1 if moments else 1):
        for b in range(a, k + 1):
            total = room[SUMS, field]
            for j in span(0, size):
                first, second = room[a, j] if a else 1.0, room[b, j] if b else 1.0
                total += first * second * room[WEIGHTS, j]
                states[at + field, j] = total
            room[SUMS, field] = total
            field += 1


@helper
def _centre(room: Floats, count: int, k: int, at: int, states: Floats) -> None:
    """``Sums._states``, for moments whose fields start ``at``."""
    field = at + 1 + k
    for a in range(k):
        for b in range(a, k):
            least = 0.0 if a == b else -np.inf
            for j in span(0, count):
                mean = states[at + 1 + b, j] * (1 / max(states[at, j], TINY))
                states[field, j] = max(states[field, j] - states[at + 1 + a, j] * mean, least)
            field += 1
        origin = room[ORIGINS, a]
        for j in span(0, count):
            states[at + 1 + a, j] = states[at + 1 + a, j] * (1 / max(states[at, j], TINY)) + origin


@kernel_with(_nrt=False)
def add_cuts(
    packed: PackedForm,
    b: int,
    what: int,
    columns: Floats,
    weights: Floats,
    priors: Floats,
    orders: Ints,
    stops: Bools,
    ends: Ints,
    out: Floats,
    states: Floats,
    room: Floats,
    costs: Floats,
    places: Ints,
) -> None:
    """``Sums.add_cuts``. It overwrites the block's prior in ``packed``, and the last four."""
    at, width, k = packed.blocks[b, FIELD], packed.blocks[b, FIELDS], len(columns)
    prior = packed.blocks[b, CONSTANT] + packed.blocks[b, CONSTANTS]
    moments = packed.blocks[b, SHAPE] == MOMENTS
    for sweep in range(2 * len(ends) * len(orders)):
        line, node, backward = sweep // (2 * len(ends)), sweep // 2 % len(ends), sweep % 2
        start, order = ends[node - 1] if node else 0, orders[line]
        here, step = (ends[node] - 1, -1) if backward else (start, 1)
        left = ends[node] - start - 1  # the last row is never on this side of a cut
        while left and len(weights) and weights[order[here]] == 0:
            here, left = here + step, left - 1
        for field in range(width):
            packed.constants[prior + field], room[SUMS, field] = priors[field, node], 0.0
        for a in range(k):
            room[ORIGINS, a] = columns[a, order[here]] if moments else 0.0
        while left:
            size, count = min(left, len(places)), 0
            for j in range(size):
                row = unsigned(order[unsigned(here + step * j)])
                room[WEIGHTS, j] = weights[row] if len(weights) else 1.0
                places[unsigned(count)] = j
                count += stops[line, unsigned(here + step * j - backward)]
            for a in range(k):
                origin = room[ORIGINS, a]
                for j in range(size):
                    row = unsigned(order[unsigned(here + step * j)])
                    room[VALUES + a, j] = columns[a, row] - origin
            _sum_up(room, size, k, moments, at, states)
            for field in range(at, at + width if count < size else at):
                for j in range(count):
                    states[field, j] = states[field, unsigned(places[j])]
            if moments:
                _centre(room, count, k, at, states)
            padded = min(count + -count % _LANES, len(places))
            for field in range(at, at + width):
                for j in span(count, padded):
                    states[field, j] = 0.0
            block_costs_between(packed, b, states, 0, padded, what, costs)
            for j in range(count):
                out[line, unsigned(here + step * places[j] - backward)] += costs[j]
            here, left = here + step * size, left - size


@kernel_with(_nrt=False)
def draw_tests(
    ranks: NDArray[np.uint16],
    rows: Ints,
    ends: Ints,
    scales: Ints,
    factors: NDArray[np.uint16],
    places: Floats,
    cuts: NDArray[np.uint16],
    tests: Bools,
    values: NDArray[np.uint16],
) -> None:
    """``Splitter._tests``, into ``cuts`` and ``tests``. It overwrites ``values``."""
    for k in range(len(scales)):
        for node in range(len(ends)):
            start = ends[node - 1] if node else 0
            scale, factor = unsigned(scales[k, node]), factors[k, node]
            low, high = np.uint16(2**16 - 1), np.uint16(0)
            for j in span(start, ends[node]):
                rank = int(ranks[scale, unsigned(rows[j])])
                values[j] = value = np.uint16(rank * int(factor) & 0xFFFF)
                low, high = min(low, value), max(high, value)
            cuts[k, node] = cut = np.uint16(low + (high - low) * places[k, node])
            for j in span(start, ends[node]):
                tests[k, j] = values[j] <= cut


@helper_with(_nrt=False, fastmath={"reassoc"})
def _parted(
    terms: Floats, field: int, tests: Bools, k: int, start: int, stop: int
) -> tuple[float, float]:
    """The sums of a field over the rows that pass a test, and over those that do not."""
    yes = no = 0.0
    for j in span(start, stop):
        yes += terms[field, j] if tests[k, j] else 0.0
        no += 0.0 if tests[k, j] else terms[field, j]
    return yes, no


@helper
def _entropies(states: Floats, at: int, width: int, count: int, out: Floats) -> None:
    """``COST`` of classes. In a small node most counts are 0 or 1, and need no logarithm."""
    for j in span(0, count):
        out[j] = states[at, j] * np.log(max(states[at, j], TINY))
    for field in span(at + 1, at + width):
        for j in span(0, count):
            if states[field, j] != 0 and states[field, j] != 1:
                out[j] -= states[field, j] * np.log(states[field, j])


@kernel_with(_nrt=False)
def weigh(weights: Floats, tests: Bools, ends: Ints, out: Floats) -> None:
    """``out[k, node]`` = the weight of the node's rows that pass test ``k``."""
    for k in range(len(tests)):
        for node in range(len(ends)):
            start = ends[node - 1] if node else 0
            out[k, node] = _parted(weights, 0, tests, k, start, ends[node])[0]


@kernel_with(_nrt=False)
def add_tested(
    packed: PackedForm,
    b: int,
    what: int,
    terms: Floats,
    origins: Floats,
    priors: Floats,
    tests: Bools,
    ends: Ints,
    out: Floats,
    states: Floats,
    room: Floats,
    costs: Floats,
) -> None:
    """Add a block's share of ``Costs.tested`` to the finite entries of ``out``.

    The ``terms`` of classes are each row's weight and its class.
    """
    at, width, shape = packed.blocks[b, FIELD], packed.blocks[b, FIELDS], packed.blocks[b, SHAPE]
    prior = packed.blocks[b, CONSTANT] + packed.blocks[b, CONSTANTS]
    for node in range(len(ends)):
        start, count = ends[node - 1] if node else 0, 0
        for k in range(len(tests)):
            if out[k, node] < np.inf:
                for field in range(width):
                    sums = 0.0, 0.0
                    if shape != TALLY or not field:
                        sums = _parted(terms, field, tests, k, start, ends[node])
                    states[at + field, count], states[at + field, count + 1] = sums
                for j in span(start, ends[node] if shape == TALLY else start):
                    label, side = at + 1 + int(terms[1, j]), count + 1 - tests[k, j]
                    states[unsigned(label), unsigned(side)] += terms[0, j]
                count += 2
        if not count:
            continue
        for a in range(len(origins)):
            room[ORIGINS, a] = origins[a, node]
            for j in span(0, 0 if shape == MOMENTS else count):
                states[at + 1 + a, j] += states[at, j] * origins[a, node]
        if shape == MOMENTS:
            _centre(room, count, len(origins), at, states)
        for field in range(width if what == EVIDENCE else 0):
            packed.constants[prior + field] = priors[field, node]
        if shape == TALLY and what == COST:
            _entropies(states, at, width, count, costs)
        else:
            block_costs_between(packed, b, states, 0, count, what, costs)
        for k in range(len(tests) - 1, -1, -1):
            if out[k, node] < np.inf:
                for _ in range(2):
                    count -= 1
                    out[k, node] += costs[count] if states[at, count] > 0 else 0.0
