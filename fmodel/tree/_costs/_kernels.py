"""The compiled sweep of a block of sums or moments. Importing this loads numba."""

import numpy as np

from fmodel._engine import CONSTANT, CONSTANTS, FIELD, FIELDS, MOMENTS, SHAPE, PackedForm
from fmodel._engine.kernels import block_costs_between, helper, kernel_with, span, unsigned
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs._protocol import TINY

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
