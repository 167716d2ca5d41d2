"""The compiled sweep of a block of sums or moments. Importing this loads numba."""

import numpy as np

from fmodel._engine import COLUMNS, CONSTANT, CONSTANTS, FIELD, MOMENTS, SHAPE, PackedForm
from fmodel._engine.kernels import block_costs_between, helper, kernel_with, span, unsigned
from fmodel.core import Bools, Floats, Ints


@helper
def _as_states(
    states: Floats, at: int, count: int, moments: bool, k: int, origins: Floats, node: int
) -> None:
    """``Sums._states``, for a block whose fields start ``at``."""
    field = at + 1 + k
    for a in range(k if moments else 0):
        for b in range(a, k):
            least = 0.0 if a == b else -np.inf
            for j in span(0, count):
                mean = states[at + 1 + b, j] * (1 / max(states[at, j], 1e-280))
                states[field, j] = max(states[field, j] - states[at + 1 + a, j] * mean, least)
            field += 1
    for a in range(k):
        origin = origins[a, node]
        for j in span(0, count):
            n, total = states[at, j], states[at + 1 + a, j]
            states[at + 1 + a, j] = (
                total * (1 / max(n, 1e-280)) + origin if moments else total + n * origin
            )


@kernel_with(_nrt=False)
def add_cuts(
    packed: PackedForm,
    b: int,
    what: int,
    terms: Ints,
    totals: Ints,
    units: Floats,
    origins: Floats,
    priors: Floats,
    orders: Ints,
    stops: Bools,
    ends: Ints,
    out: Floats,
    states: Floats,
    costs: Floats,
    room: Ints,
) -> None:
    """``Sums.add_cuts``. It overwrites the block's prior in ``packed``, and the last three."""
    at, k = packed.blocks[b, FIELD], packed.blocks[b, COLUMNS]
    prior, most = packed.blocks[b, CONSTANT] + packed.blocks[b, CONSTANTS], len(costs) // 2
    places, running, sums = room[0], room[1], room[2]
    for line in range(len(orders)):
        start = 0
        for node in range(len(ends)):
            for f in range(len(terms)):
                packed.constants[prior + f], sums[f] = priors[f, node], 0
            while start < ends[node]:
                stop, count = min(start + most, ends[node]), 0
                for i in span(start, stop):
                    places[unsigned(count)] = i
                    count += stops[line, i]
                for f in range(len(terms)):
                    yes, j = sums[f], 0
                    for i in span(start, stop):
                        yes += terms[f, unsigned(orders[line, i])]
                        running[unsigned(j)] = yes
                        j += stops[line, i]
                    sums[f], total, unit = yes, totals[f, node], units[f, node]
                    own, rest = states[at + f], states[at + f, count:]
                    for j in span(0, count):
                        own[j], rest[j] = running[j] * unit, (total - running[j]) * unit
                moments = packed.blocks[b, SHAPE] == MOMENTS
                _as_states(states, at, 2 * count, moments, k, origins, node)
                block_costs_between(packed, b, states, 0, 2 * count, what, costs)
                for j in range(count):
                    out[line, unsigned(places[j])] += costs[j] + costs[count + j]
                start = stop
