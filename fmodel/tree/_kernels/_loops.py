"""The compiled loops behind ``CompiledCosts``. Importing this loads numba.

The packed's items are those of one node, in the order wanted. States are only ever added to: the
right side of a cut comes from a second pass, backwards, since subtracting floats would let one
huge value spoil every state after it.
"""

import math

import numpy as np

from fmodel._engine import COLUMN, COLUMNS, FIELD, FIELDS, MOMENTS, SHAPE, TALLY, PackedForm
from fmodel._engine.kernels import costs, inline, kernel, merge
from fmodel.core import Bools, Floats, Ints

_CACHED = 2048  # so many floats of states are made and then costed while they are in the cache


@inline
def _add(shape: int, items: Floats, i: int, at: int, k: int, states: Floats, j: int) -> None:
    """Add an item, whose ``k`` columns start ``at``, to state ``j`` of one block's states."""
    n = states[0, j] = states[0, j] + 1
    if shape == TALLY:
        states[1 + int(items[i, at]), j] += 1
    elif shape == MOMENTS:
        share, product = 1 / n, 1 + k
        for a in range(k):
            gap = items[i, at + a] - states[1 + a, j]
            for b in range(a, k):
                states[product, j] += (1 - share) * gap * (items[i, at + b] - states[1 + b, j])
                product += 1
            states[1 + a, j] += share * gap
    else:
        for a in range(k):
            states[1 + a, j] += items[i, at + a]


@inline
def _welford(n: float, mean: float, squares: float, x: float) -> tuple[float, float, float]:
    share, gap = 1 / (n + 1), x - mean
    return n + 1, mean + share * gap, squares + (1 - share) * gap * gap


@kernel
def gather(packed: PackedForm, groups: Ints, states: Floats) -> None:
    """Add each item to the state of its group."""
    items = packed.items
    for block in packed.blocks:
        shape, at, k = block[SHAPE], block[COLUMN], block[COLUMNS]
        own = states[block[FIELD] : block[FIELD] + block[FIELDS]]
        for i in range(len(items)):
            j, x = groups[i], items[i, at]
            if math.isnan(x):
                continue
            if shape == MOMENTS and k == 1:
                own[0, j], own[1, j], own[2, j] = _welford(own[0, j], own[1, j], own[2, j], x)
            else:
                _add(shape, items, i, at, k, own, j)


@inline
def _run_scalar(items: Floats, at: int, i: int, step: int, ends: Ints, states: Floats) -> None:
    """``_run`` for the moments of one column, which stay in registers.

    Welford's update must wait for the one before. So a short run is summed about the mean so far,
    or else about its first item, and then centred in a loop that vectorises.
    """
    last = states.shape[1] - 1
    n, mean, squares = states[0, last], states[1, last], states[2, last]
    pivot, total = mean if n else items[i, at], 0.0
    short = abs(ends[-1] - i) <= max(4 * n, _CACHED) and not math.isnan(pivot)
    for j in range(len(ends)):
        while i != ends[j]:
            x = items[np.uint64(i), np.uint64(at)]
            i += step
            if math.isnan(x):
                continue
            if short:
                n, total, squares = n + 1, total + (x - pivot), squares + (x - pivot) ** 2
            else:
                n, mean, squares = _welford(n, mean, squares, x)
        states[0, j], states[1, j], states[2, j] = n, total if short else mean, squares
    for j in range(len(ends) if short else 0):
        shift = states[1, j] / states[0, j]
        states[2, j] = max(states[2, j] - shift * states[1, j], 0.0)
        states[1, j] = pivot + shift
    for field in range(3):
        states[field, last] = states[field, len(ends) - 1]


@kernel
def _run(packed: PackedForm, first: int, step: int, ends: Ints, states: Floats) -> None:
    """Add items from ``first`` on to the last state, and copy it to state j at ``ends[j]``."""
    items, last = packed.items, states.shape[1] - 1
    for block in packed.blocks:
        shape, at, k = block[SHAPE], block[COLUMN], block[COLUMNS]
        own = states[block[FIELD] : block[FIELD] + block[FIELDS]]
        if shape == MOMENTS and k == 1:
            _run_scalar(items, at, first, step, ends, own)
            continue
        i = first
        for j in range(len(ends)):
            while i != ends[j]:
                if not math.isnan(items[i, at]):
                    _add(shape, items, i, at, k, own, last)
                i += step
            for field in range(len(own)):
                own[field, j] = own[field, last]


@kernel
def _costs(packed: PackedForm, what: int, states: Floats, count: int) -> Floats:
    out = np.empty(count)
    costs(packed, states, count, what, out, np.empty(count))
    return out


@kernel
def whole_cost(packed: PackedForm, what: int) -> float:
    """The cost of all the items."""
    states = np.zeros((packed.width, 1))
    gather(packed, np.zeros(len(packed.items), np.int64), states)
    return float(_costs(packed, what, states, states.shape[1])[0])


@kernel
def add_cut_costs(packed: PackedForm, what: int, stops: Ints, total: Floats) -> None:
    """For each stop, add to ``total`` the cost of the items before it, and that of the rest."""
    chunk = min(len(stops), max(8, _CACHED // packed.width))
    ends = np.empty(chunk, np.int64)
    for step in (1, -1):
        states = np.zeros((packed.width, chunk + 1))
        first = 0 if step > 0 else len(packed.items) - 1
        marks, sums, shift = stops[::step], total[::step], min(step, 0)
        for start in range(0, len(stops), chunk):
            own_marks, own_sums = marks[start : start + chunk], sums[start : start + chunk]
            count = len(own_marks)
            for j in range(count):
                ends[j] = own_marks[j] + shift
            _run(packed, first, step, ends[:count], states)
            found = _costs(packed, what, states, count)
            for j in range(count):
                own_sums[j] += found[j]
            first = ends[count - 1]


@kernel
def first_least(values: Floats, rounding: float) -> int:
    """As ``_costs.first_least``, but the position of a NaN if there is one."""
    best, least = 0, math.inf
    for j in range(len(values)):
        if not values[j] >= least:
            best, least = j, values[j]
            if math.isnan(least):
                return j
    for j in range(best):
        if values[j] <= least + rounding * abs(least):
            return j
    return best


@kernel
def parted(orders: Ints, marks: Bools) -> tuple[Ints, Ints]:
    """Each row is written to both sides and one moves on, so there is no branch to mispredict."""
    lines, size = orders.shape
    count = 0
    for row in orders[0]:
        count += marks[row]
    marked, rest = (
        np.empty(lines * count + 1, np.int64),
        np.empty(lines * (size - count) + 1, np.int64),
    )
    i = 0
    for done, row in enumerate(orders.ravel()):
        marked[np.uint64(i)] = rest[np.uint64(done - i)] = row
        i += marks[np.uint64(row)]
    return marked[:-1].reshape((lines, count)), rest[:-1].reshape((lines, size - count))


@kernel
def subset_costs(packed: PackedForm, what: int, groups: Floats, masks: Bools) -> Floats:
    """For each mask, the cost of the chosen groups' states merged, plus that of the rest."""
    total = np.empty(len(masks))
    for m in range(len(masks)):
        sides = np.zeros((packed.width, 2))
        for group in range(masks.shape[1]):
            merge(packed, sides, int(masks[m, group]), groups, group, 1.0)
        total[m] = _costs(packed, what, sides, sides.shape[1]).sum()
    return total


@kernel
def crossing_costs(packed: PackedForm, what: int, tests: Bools, pairs: Ints) -> Floats:
    """For each pair of tests, the cost of the four cells into which they part the items."""
    total, cell = np.empty(len(pairs)), np.empty(tests.shape[1], np.int64)
    for p in range(len(pairs)):
        a, b = tests[pairs[p, 0]], tests[pairs[p, 1]]
        for i in range(len(cell)):
            cell[i] = 2 * a[i] + b[i]
        cells = np.zeros((packed.width, 4))
        gather(packed, cell, cells)
        total[p] = _costs(packed, what, cells, cells.shape[1]).sum()
    return total
