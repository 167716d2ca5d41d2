"""The screen for long batches. Importing this loads numba.

The table of candidates stands in the middle of a wider one. The grid, or the rising side of the
hull, grows to the right, and the falling side to the left, so one call updates or costs them all.
"""

import math
from collections.abc import Iterator

import numpy as np

from fmodel._engine import COST, FIELD, MOMENTS, ROUNDING, SHAPE, PackedForm
from fmodel._engine.kernels import add_item, block_costs_between, helper_with, kernel_with, span
from fmodel.changepoint._monitor._plain import DEPTH, REACH
from fmodel.changepoint._monitor._rule import surprise
from fmodel.changepoint._monitor._screen import TRUST, Limits, Stop
from fmodel.core import Floats

_ROOM = DEPTH + 64 * REACH // 2  # on each side, for the cuts that a regime can gain
_folded = helper_with(forceinline=True, _nrt=False)
_surprise = _folded(surprise)


def compiled_screen(
    packed: PackedForm, limits: Limits, old: Floats, size: int, items: range, threshold: float
) -> Iterator[Stop]:
    """``screen``, which goes on to the last of the items."""
    middle, shift, end = _ROOM + old.shape[1], items.start - size, size + len(items)
    table, work = np.zeros((len(old), 2 * middle)), np.zeros((1 + len(packed.blocks), 2 * middle))
    low, least = middle - int(old[0].argmin()), TRUST * threshold
    table[:, low : (high := low + old.shape[1])] = old
    while size < end:
        rest = packed._replace(items=packed.items[size + shift : items.stop])
        size, low, high = _run(rest, limits, table, work, size, low, high, least)
        if cuts := [int(cut) for cut in table[0, low:high][work[0, low:high] > least].tolist()]:
            yield Stop(size, [cuts])
    left = table[0, middle:high], table[0, low:middle]
    yield Stop(size, [own.astype(np.int64).tolist() for own in left[: 1 + limits.has_hull]], True)


@kernel_with(_nrt=False)
def _run(
    packed: PackedForm,
    limits: Limits,
    table: Floats,
    work: Floats,
    size: int,
    low: int,
    high: int,
    least: float,
) -> tuple[int, int, int]:
    """Go on until a score is above the least. The result is the size and the columns in use.

    The rows of ``work`` hold the scores, and each block's cost after the cut. As in ``_singles``,
    the hull's cuts are weighed only when the room below the threshold may be used up.
    """
    middle, blocks, states = table.shape[1] // 2, len(packed.blocks), table[len(work) :]
    has_means, room = packed.blocks[0, SHAPE] == MOMENTS, -math.inf
    for b in range(blocks):
        block_costs_between(packed, b, states, middle, middle + 1, COST, work[1 + b])
    for i in range(len(packed.items)):
        if size:
            _open(table, work, high, size)
            high += 1
            if limits.has_hull:
                low -= 1
                _open(table, work, low, size)
        add_item(packed, i, states, low, high)
        size += 1
        if limits.has_hull:
            block_costs_between(packed, 0, states, middle, middle + 1, COST, work[1])
            block_costs_between(packed, 0, states, low, low + 1, COST, work[1])
            room -= work[1, middle] - table[1, low] - work[1, low] + ROUNDING * abs(work[1, middle])
            high = _monotone(states, has_means, high - 1, 1) + 1
            low = _monotone(states, has_means, low, -1)
            if room > 0:
                continue
        else:
            high = _thinned(table, size, high)
        suspected = False
        for b in range(blocks):
            block_costs_between(packed, b, states, low, high, COST, work[1 + b])
            counts = states[packed.blocks[b, FIELD]]
            suspected = _add_scores(limits, b, counts, table, work, low, high, least)
        if suspected:
            break
        room = least
        for j in span(low, high if limits.has_hull else low):
            room = min(room, least - work[0, j])
    return size, low, high


@_folded
def _open(table: Floats, work: Floats, j: int, size: int) -> None:
    """Make column ``j`` the cut at the regime's end."""
    table[0, j] = size
    for row in range(1, len(table)):
        table[row, j] = work[row, table.shape[1] // 2] if row < len(work) else 0.0


@_folded
def _monotone(states: Floats, has_means: bool, b: int, sign: int) -> int:
    """The last column that stays on one side of the hull."""
    middle, last = states.shape[1] // 2, len(states) - 1
    while b != middle:
        a = b - sign
        if has_means:
            rise = states[1, b] - states[1, a]
        else:
            rise = states[last, b] * states[0, a] - states[last, a] * states[0, b]
        crowded = sign * (b - middle) >= DEPTH and 2 * states[0, b] >= states[0, a]
        if sign * rise > 0 and not crowded:
            break
        b = a
    return b


@_folded
def _thinned(table: Floats, size: int, high: int) -> int:
    """Drop the cuts that have left the grid."""
    kept = len(table[0]) // 2 + 1
    for j in range(kept, high):
        cut = int(table[0, j])
        if size - cut <= REACH * (cut & -cut):
            if kept < j:
                for row in range(len(table)):
                    table[row, kept] = table[row, j]
            kept += 1
    return kept


@_folded
def _add_scores(
    limits: Limits,
    b: int,
    counts: Floats,
    table: Floats,
    work: Floats,
    low: int,
    high: int,
    least: float,
) -> bool:
    """Add a block's share to the scores, and tell whether any is now above the least."""
    n, whole, passed = counts[len(counts) // 2], work[1 + b, len(counts) // 2], False
    fewest, bartlett, saturated = limits.min_sizes[b], limits.bartlett, limits.saturated
    for j in span(low, high):
        gain, shorter = whole - table[1 + b, j] - work[1 + b, j], min(counts[j], n - counts[j])
        gain = (0.0 if gain < 0 else gain) + ROUNDING * abs(whole)
        gain *= (shorter - saturated) / (shorter - saturated + bartlett)
        gain = gain if gain < math.inf else math.inf  # NaN too
        work[0, j] = (work[0, j] if b else 0.0) + (gain if shorter >= fewest else 0.0)
        passed |= work[0, j] > least
    judged = limits.spikes[b] < math.inf and counts[high - 1] * n > 2
    if judged and not _surprise(n - 1, table[1 + b, high - 1], whole) < TRUST * limits.spikes[b]:
        work[0, high - 1], passed = math.inf, True
    return passed
