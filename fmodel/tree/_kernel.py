"""The compiled sweeps of a block. Importing this loads numba.

A node has two sweeps along each line, one from each end, and each adds one side's cost to ``out``.
"""

import numpy as np

from fmodel._engine import COLUMNS, CONSTANT, CONSTANTS, FIELD, FIELDS, MOMENTS, SHAPE, PackedForm
from fmodel._engine.kernels import block_costs_between, helper_with, kernel, span, unsigned
from fmodel.core import Bools, Floats, Ints

_STATES = 264  # that are made and then costed while they are in the cache
_LANES = 8
"""A vector of so many states is costed as quickly as one, so stale states fill up the last."""


@helper_with(forceinline=True, _nrt=False)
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


@kernel
def add_cuts(
    packed: PackedForm,
    b: int,
    what: int,
    rows: Floats,
    priors: Floats,
    ends: Ints,
    orders: Ints,
    stops: Bools,
    out: Floats,
) -> None:
    """``Sums.add_cuts``. It overwrites the block's prior in ``packed``.

    ``rows`` has the block's columns, and then any weights. They are put in a line's order first,
    since a loop that does nothing else waits for many loads at once. States wait to be costed
    together.
    """
    at, k = packed.blocks[b, FIELD], packed.blocks[b, COLUMNS]
    prior = packed.blocks[b, CONSTANT] + packed.blocks[b, CONSTANTS]
    moments, count = packed.blocks[b, SHAPE] == MOMENTS, 0
    lined, state = np.empty(rows.shape), np.empty(packed.blocks[b, FIELDS])
    states, costs, places = np.zeros((packed.width, _STATES)), np.empty(_STATES), np.arange(_STATES)
    for node in range(len(ends)):
        start, sweeps = ends[node - 1] if node else 0, 2 * len(orders)
        steps = ends[node] - start - 1
        for field in range(len(priors)):
            packed.constants[prior + field] = priors[field, node]
        for sweep in range(sweeps):
            line, backward = sweep // 2, sweep % 2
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
                if weight > 0 and moments and k == 1:
                    _add(state, lined, row, weight, 1, True)  # whose loops are then unrolled
                elif weight > 0:
                    _add(state, lined, row, weight, k, moments)
                if stops[unsigned(line), unsigned(here - backward)]:
                    for field in range(len(state)):
                        states[unsigned(at + field), unsigned(count)] = state[field]
                    places[unsigned(count)], count = place, count + 1
                if count == len(places) or (sweep + 1, step + 1) == (sweeps, steps):
                    block_costs_between(packed, b, states, 0, count + -count % _LANES, what, costs)
                    for j in span(0, count):
                        out[unsigned(places[j])] += costs[j] if states[unsigned(at), j] > 0 else 0.0
                    count = 0


@helper_with(forceinline=True, _nrt=False)
def _x_log_x(x: float, known: Floats) -> float:
    """``known`` has it for the first few whole numbers."""
    return float(known[unsigned(int(x))] if x == int(x) < len(known) else x * np.log(x))


@kernel
def add_class_cuts(
    classes: Ints,
    weights: Floats,
    states: Floats,
    known: Floats,
    ends: Ints,
    orders: Ints,
    out: Floats,
) -> None:
    """``Tallies.add_cuts`` at the mle. Weights sum exactly, so one sweep serves both sides."""
    yes = np.empty(len(states))
    for node in range(len(ends)):
        start, whole, unparted = ends[node - 1] if node else 0, states[:, node], 0.0
        for own in range(1, len(whole)):
            unparted += _x_log_x(whole[own], known)
        for line in range(len(orders)):
            yes[:], terms = 0.0, unparted
            for place in span(start, ends[node] - 1):
                row = unsigned(orders[line, place])
                own, weight = unsigned(1 + classes[row]), weights[row]
                no = whole[own] - yes[own]
                terms += _x_log_x(yes[own] + weight, known) - _x_log_x(yes[own], known)
                terms += _x_log_x(no - weight, known) - _x_log_x(no, known)
                yes[0], yes[own] = yes[0] + weight, yes[own] + weight
                sides = _x_log_x(yes[0], known) + _x_log_x(whole[0] - yes[0], known)
                out[line, place] += sides - terms
