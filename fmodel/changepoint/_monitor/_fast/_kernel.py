"""The screen for long batches. Importing this loads numba.

Each candidate is a column, which holds the state of the items after its cut. The whole regime is
in the middle. The grid, or the rising side of the hull, grows to the right of it, and the falling
side to the left, so that one call updates or costs them all.
"""

import math

import numpy as np

from fmodel._engine import COST, MOMENTS, ROUNDING, SHAPE, FloatForm, PackedForm, costs_of
from fmodel._engine.kernels import add_item, costs_between, helper_with, kernel_with, span
from fmodel.changepoint._monitor._fast._screen import TRUST, Screened, Suspect, starts_of
from fmodel.changepoint._monitor._plain import DEPTH, REACH, Regime
from fmodel.changepoint._monitor._rule import Rule
from fmodel.core import Floats, Ints, S, Theta, X

_MOST_FIELDS = 2**20  # in the items of one call, between which Ctrl-C is heard
_ROOM = DEPTH + 64 * REACH // 2  # on each side, for the cuts that a regime can gain
_BEFORE, _COST, _SPARE = range(3)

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
    states, work = np.zeros((form.width, 2 * middle)), np.zeros((3, 2 * middle))
    cuts = np.zeros(2 * middle, np.int64)
    low, high = middle - rule.has_hull * (len(starts[-1].cuts) - 1), middle + len(starts[0].cuts)
    if regime.size:
        sides = slice(middle, high), slice(middle, low - 1, -1)
        for own, start in zip(sides, starts, strict=False):
            states[:, own], cuts[own] = start.after, start.cuts
            before = costs_of(form, start.before, COST)
            work[_BEFORE, own] = np.where(start.ruled_out, math.inf, before)
    items = packed._replace(items=packed.items[done : done + _MOST_FIELDS // form.width + 1])
    limits = rule.threshold, float(rule.min_size), *map(float, rule.small_sample)
    size, low, high, suspected = _run(
        items, states, cuts, work, regime.size, low, high, rule.has_hull, limits
    )
    bounds = work[_SPARE, low:high]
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
    costs_between(packed, states, middle, middle + 1, COST, work[_COST], work[_SPARE])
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
        costs_between(packed, states, low, high, COST, work[_COST], work[_SPARE])
        if _suspected(cuts, work, size, low, high, limits):
            return size, low, high, True
    return size, low, high, False


@_folded
def _open(states: Floats, cuts: Ints, work: Floats, j: int, size: int) -> None:
    """Make column ``j`` the cut at the regime's end."""
    for field in range(len(states)):
        states[field, j] = 0.0
    cuts[j], work[_BEFORE, j] = size, work[_COST, len(cuts) // 2]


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
                cuts[kept], work[_BEFORE, kept] = cuts[j], work[_BEFORE, j]
                for field in range(len(states)):
                    states[field, kept] = states[field, j]
            kept += 1
    return kept


@_folded
def _suspected(
    cuts: Ints, work: Floats, size: int, low: int, high: int, limits: tuple[float, ...]
) -> bool:
    """Whether some cut may pass. It leaves a bound on each gain in the spare row."""
    threshold, min_size, bartlett, saturated = limits
    whole, suspected = work[_COST, len(cuts) // 2], False
    for j in span(low, high):
        bound = (whole - work[_BEFORE, j] - work[_COST, j]) * (1 / TRUST) + ROUNDING * abs(whole)
        work[_SPARE, j] = bound
        if not bound <= threshold:
            work[_SPARE, j] = math.inf if math.isnan(bound) else bound
            shorter = min(cuts[j], size - cuts[j])
            limit = threshold * (1 + bartlett / (shorter - saturated))
            suspected |= shorter >= min_size and not bound <= limit
    return suspected
