"""The screen for long batches. Importing this loads numba.

Each candidate is a column, which holds the state of the items after its cut. The whole regime is
in the middle. The grid, or the rising side of the hull, grows to the right of it, and the falling
side to the left, so that one call updates or costs them all.
"""

import math

import numpy as np

from fmodel._engine import COST, FIELD, MOMENTS, ROUNDING, SHAPE, FloatForm, PackedForm
from fmodel._engine.kernels import add_item, block_costs_between, helper_with, kernel_with, span
from fmodel.changepoint._monitor._fast._screen import (
    TRUST,
    Screened,
    Suspect,
    block_costs,
    starts_of,
)
from fmodel.changepoint._monitor._plain import DEPTH, REACH, Regime
from fmodel.changepoint._monitor._rule import Rule
from fmodel.core import Floats, Ints, S, Theta, X

_MOST_FIELDS = 2**20  # in the items of one call, between which Ctrl-C is heard
_ROOM = DEPTH + 64 * REACH // 2  # on each side, for the cuts that a regime can gain
_BEFORE, _COST, _BOUND = range(3)  # the layers of the work, each with a row for each block

_folded = helper_with(forceinline=True, _nrt=False)


def compiled_screen(
    rule: Rule[X, Theta, S],
    form: FloatForm[Theta, S],
    packed: PackedForm,
    regime: Regime[S],
    done: int,
) -> Screened:
    """Screen the form's items from number ``done`` on, and stop at the first suspect."""
    starts = starts_of(rule, regime, form)
    middle = _ROOM + max(len(start.cuts) for start in starts)
    states, work = np.zeros((form.width, 2 * middle)), np.zeros((3, len(form.blocks), 2 * middle))
    cuts = np.zeros(2 * middle, np.int64)
    low, high = middle - rule.has_hull * (len(starts[-1].cuts) - 1), middle + len(starts[0].cuts)
    if regime.size:
        sides = slice(middle, high), slice(middle, low - 1, -1)
        for own, start in zip(sides, starts, strict=False):
            states[:, own], cuts[own] = start.after, start.cuts
            before = block_costs(form, start.before)
            work[_BEFORE, :, own] = np.where(start.ruled_out, math.inf, before)
    items = packed._replace(items=packed.items[done : done + _MOST_FIELDS // form.width + 1])
    limits = rule.threshold, float(rule.min_size), *map(float, rule.small_sample)
    size, low, high, suspected = _run(
        items, states, cuts, work, regime.size, low, high, rule.has_hull, limits
    )
    bounds = work[_BOUND, :, low:high].sum(axis=0)
    suspect = Suspect(size, cuts[low:high].tolist(), bounds.tolist())
    left = cuts[middle:high].tolist(), cuts[low:middle].tolist()
    return Screened(size, [suspect] * suspected, left[: len(starts)])


@kernel_with(_nrt=False)
def _run(
    packed: PackedForm,
    states: Floats,
    cuts: Ints,
    work: Floats,
    size: int,
    low: int,
    high: int,
    has_hull: bool,
    limits: tuple[float, ...],
) -> tuple[int, int, int, bool]:
    """The regime's size, the columns in use, and whether the last item is a suspect."""
    middle, has_means = len(cuts) // 2, packed.blocks[0, SHAPE] == MOMENTS
    _cost(packed, states, work, middle, middle + 1)
    for i in range(len(packed.items)):
        if size:
            _open(states, cuts, work, high, size)
            high += 1
            if has_hull:
                low -= 1
                _open(states, cuts, work, low, size)
        add_item(packed, i, states, low, high)
        size += 1
        if has_hull:
            high = _monotone(states, cuts, has_means, size, high - 1, 1) + 1
            low = _monotone(states, cuts, has_means, size, low, -1)
        else:
            high = _thinned(states, cuts, work, size, high)
        _cost(packed, states, work, low, high)
        if _suspected(packed, states, work, low, high, limits):
            return size, low, high, True
    return size, low, high, False


@_folded
def _cost(packed: PackedForm, states: Floats, work: Floats, low: int, high: int) -> None:
    for b in range(len(packed.blocks)):
        block_costs_between(packed, b, states, low, high, COST, work[_COST, b])


@_folded
def _open(states: Floats, cuts: Ints, work: Floats, j: int, size: int) -> None:
    """Make column ``j`` the cut at the regime's end."""
    for field in range(len(states)):
        states[field, j] = 0.0
    cuts[j] = size
    for b in range(work.shape[1]):
        work[_BEFORE, b, j] = work[_COST, b, len(cuts) // 2]


@_folded
def _monotone(states: Floats, cuts: Ints, has_means: bool, size: int, b: int, sign: int) -> int:
    """The last column that stays on one side of the hull."""
    middle, last = len(cuts) // 2, len(states) - 1
    while b != middle:
        a = b - sign
        if has_means:
            rise = states[1, b] - states[1, a]
        else:
            rise = states[last, b] * states[0, a] - states[last, a] * states[0, b]
        crowded = sign * (b - middle) >= DEPTH and size - cuts[b] >= cuts[b] - cuts[a]
        if sign * rise > 0 and not crowded:
            break
        b = a
    return b


@_folded
def _thinned(states: Floats, cuts: Ints, work: Floats, size: int, high: int) -> int:
    """Drop the cuts that have left the grid."""
    kept = len(cuts) // 2 + 1
    for j in range(kept, high):
        if size - cuts[j] <= REACH * (cuts[j] & -cuts[j]):
            if kept < j:
                cuts[kept] = cuts[j]
                for b in range(work.shape[1]):
                    work[_BEFORE, b, kept] = work[_BEFORE, b, j]
                for field in range(len(states)):
                    states[field, kept] = states[field, j]
            kept += 1
    return kept


@_folded
def _suspected(
    packed: PackedForm, states: Floats, work: Floats, low: int, high: int, limits: tuple[float, ...]
) -> bool:
    """Whether some cut may pass. It leaves a bound on each block's gain in the work."""
    threshold, min_size, _, _ = limits
    middle, blocks, near = states.shape[1] // 2, len(packed.blocks), False
    for b in range(blocks):
        field, whole = packed.blocks[b, FIELD], work[_COST, b, middle]
        most, slack, share = (
            states[field, middle] - min_size,
            ROUNDING * abs(whole),
            threshold / blocks,
        )
        for j in span(low, high):
            gain, after = whole - work[_BEFORE, b, j] - work[_COST, b, j], states[field, j]
            bound = (0.0 if gain < 0 else gain) * (1 / TRUST) + slack
            bound = bound if bound < math.inf else math.inf  # NaN too
            bound = bound if (after >= min_size) & (after <= most) else 0.0
            work[_BOUND, b, j] = bound
            near |= bound > share  # a sum passes only if some block has more than its share
    if near:
        for j in range(low, high):
            if _score(packed, states, work, j, limits) > threshold:
                return True
    return False


@_folded
def _score(
    packed: PackedForm, states: Floats, work: Floats, j: int, limits: tuple[float, ...]
) -> float:
    """A bound on the score of column ``j``, from those on its blocks' gains."""
    _, min_size, bartlett, saturated = limits
    score = 0.0
    for b in range(len(packed.blocks)):
        field = packed.blocks[b, FIELD]
        shorter = min(states[field, j], states[field, states.shape[1] // 2] - states[field, j])
        score += work[_BOUND, b, j] / (1 + bartlett / (max(shorter, min_size) - saturated))
    return score
