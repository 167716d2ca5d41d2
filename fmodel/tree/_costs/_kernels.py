"""The compiled sweeps of a block, and a forest's sort for them. Importing this loads numba.

A node has two sweeps along each line, one from each end, and each adds one side's cost to ``out``.
"""

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import COLUMNS, CONSTANT, CONSTANTS, FIELD, MOMENTS, SHAPE, TALLY, PackedForm
from fmodel._engine.kernels import (
    block_costs_between,
    helper_with,
    kernel,
    kernel_with,
    span,
    unsigned,
)
from fmodel.core import Bools, Floats, Ints

_inlined = helper_with(forceinline=True, _nrt=False)
_LANES = 8
"""A vector of so many states is costed as quickly as one, so stale states fill up the last."""


@_inlined
def _add(state: Floats, columns: Floats, row: int, weight: float, k: int, moments: bool) -> None:
    """Welford's update, by an item of ``k`` columns."""
    share, field = weight / (state[0] + weight), 1 + k
    for a in range(k if moments else 0):
        apart = (columns[a, row] - state[1 + a]) * (state[0] * share)
        for b in range(a, k):
            state[unsigned(field)] += apart * (columns[b, row] - state[1 + b])
            field += 1
    for a in range(k):
        x = columns[a, row]
        state[1 + a] += (x - state[1 + a]) * share if moments else x * weight
    state[0] += weight


@_inlined
def _x_log_x(x: float, known: Floats) -> float:
    """``known`` has it for the first few whole numbers."""
    return float(known[unsigned(int(x))] if x == int(x) < len(known) else x * np.log(x))


@kernel_with(_nrt=False)
def add_cuts(
    packed: PackedForm,
    b: int,
    what: int,
    rows: Floats,
    priors: Floats,
    known: Floats,
    orders: Ints,
    stops: Bools,
    ends: Ints,
    out: Floats,
    lined: Floats,
    state: Floats,
    states: Floats,
    costs: Floats,
    places: Ints,
) -> None:
    """``Sums.add_cuts``. It overwrites the block's prior in ``packed``, and the last five.

    ``rows`` has the block's columns, and then any weights. They are put in a line's order first,
    since a loop that does nothing else waits for many loads at once. States wait to be costed
    together. Classes are costed on the way, by their entropy.
    """
    at, shape = packed.blocks[b, FIELD], packed.blocks[b, SHAPE]
    k = packed.blocks[b, COLUMNS]
    prior, count = packed.blocks[b, CONSTANT] + packed.blocks[b, CONSTANTS], 0
    for node in range(len(ends)):
        start, sweeps = ends[node - 1] if node else 0, 2 * len(orders)
        steps = ends[node] - start - 1
        for field in range(len(priors)):
            packed.constants[prior + field] = priors[field, node]
        for sweep in range(sweeps):
            line, backward, terms = sweep // 2, sweep % 2, 0.0
            for field in range(len(state)):
                state[field] = 0.0
            for a in range(0 if backward else len(rows)):
                for j in range(steps + 1):
                    lined[a, j] = rows[a, unsigned(orders[line, unsigned(start + j)])]
            for step in range(steps):
                here = start + (steps - step if backward else step)
                row = unsigned(here - start)
                weight = lined[unsigned(k), row] if len(rows) > k else 1.0
                place = line * orders.shape[1] + here - backward
                if shape == TALLY:
                    own = unsigned(1 + int(lined[0, row]))
                    terms += _x_log_x(state[own] + weight, known) - _x_log_x(state[own], known)
                    state[0], state[own] = state[0] + weight, state[own] + weight
                    out[unsigned(place)] += _x_log_x(state[0], known) - terms
                    continue
                if weight > 0 and shape == MOMENTS and k == 1:
                    _add(state, lined, row, weight, 1, True)  # whose loops are then unrolled
                elif weight > 0:
                    _add(state, lined, row, weight, k, shape == MOMENTS)
                if stops[unsigned(line), unsigned(here - backward)]:
                    for field in range(len(state)):
                        states[unsigned(at + field), unsigned(count)] = state[field]
                    places[unsigned(count)], count = place, count + 1
                if count == len(places) or (sweep + 1, step + 1) == (sweeps, steps):
                    block_costs_between(packed, b, states, 0, count + -count % _LANES, what, costs)
                    for j in span(0, count):
                        out[unsigned(places[j])] += costs[j] if states[unsigned(at), j] > 0 else 0.0
                    count = 0


@kernel
def bin_rows(
    table: NDArray[np.uint16],
    rows: Ints,
    ends: Ints,
    scales: Ints,
    factors: NDArray[np.uint16],
    count: Ints,
    starts: Floats,
    orders: Ints,
    ranks: NDArray[np.uint16],
    stops: Bools,
) -> None:
    """``Bagging._binned`` into the last three, by a counting sort."""
    own, bins = np.empty(len(rows), np.uint16), np.empty(len(rows), np.uint8)
    places = np.empty(count.max() + 3, np.int64)
    for line in range(len(scales)):
        for node in range(len(ends)):
            start, scale = ends[node - 1] if node else 0, unsigned(scales[line, node])
            low, high, factor = 2**16, 0, factors[line, node]
            for j in span(start, ends[node]):
                own[j] = rank = np.int64(table[scale, unsigned(rows[j])]) * factor & 0xFFFF
                low, high = min(low, rank), max(high, rank)
            density, places[:] = count[node] / max(high - low, 1), 0
            for j in span(start, ends[node]):
                bins[j] = int((np.int64(own[j]) - low) * density + starts[line, node])
                places[unsigned(bins[j] + 1)] += 1
            places[0] = start
            for b in range(count[node] + 1):
                places[unsigned(b + 1)] += places[unsigned(b)]
            for j in span(start, ends[node]):
                at = unsigned(places[bins[j]])
                orders[line, at], ranks[line, at] = j, own[j]
                places[bins[j]] += 1
            for j in span(start, ends[node]):
                stops[line, unsigned(places[bins[j]] - 1)] = True
