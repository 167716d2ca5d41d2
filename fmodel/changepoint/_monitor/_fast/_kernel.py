"""The screen for long batches. Importing this loads numba.

Each candidate is a column, which holds the state of the items after its cut. The whole regime is
in the middle. The grid, or the rising side of the hull, grows to the right of it, and the falling
side to the left, so that one call updates or costs them all.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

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
_BEFORE, _COST, _GAIN, _SCORE = range(4)
"""The layers of the work, each with a row for each block. Scores take only the first row."""

_folded = helper_with(forceinline=True, _nrt=False)


class _Limits(NamedTuple):
    """The rule, as the kernel takes it."""

    threshold: float
    near: float
    """A cut can pass only if one of its blocks gains more than this."""
    min_size: float
    bartlett: float
    saturated: float
    block_dofs: Floats
    scales: Floats


def _limits_of(rule: Rule[X, Theta, S], threshold: float) -> _Limits:
    near = threshold / len(rule.block_dofs) / rule.scales.max()
    numbers = threshold, near, rule.min_size, *rule.small_sample
    return _Limits._make([*map(float, numbers), rule.block_dofs, rule.scales])


def compiled_screen(
    rule: Rule[X, Theta, S],
    form: FloatForm[Theta, S],
    packed: PackedForm,
    regime: Regime[S],
    done: int,
    stops: Iterator[int],
) -> Screened:
    """Screen the form's items from number ``done`` on, up to the first suspect or the last stop."""
    starts = starts_of(rule, regime, form)
    middle = _ROOM + max(len(start.cuts) for start in starts)
    states, work = np.zeros((form.width, 2 * middle)), np.zeros((4, len(form.blocks), 2 * middle))
    cuts = np.zeros(2 * middle, np.int64)
    low, high = middle - rule.has_hull * (len(starts[-1].cuts) - 1), middle + len(starts[0].cuts)
    if regime.size:
        sides = slice(middle, high), slice(middle, low - 1, -1)
        for own, start in zip(sides, starts, strict=False):
            states[:, own], cuts[own] = start.after, start.cuts
            before = block_costs(form, start.before)
            work[_BEFORE, :, own] = np.where(start.ruled_out, math.inf, before)
    limits = _limits_of(rule, regime.raised or rule.threshold)
    size, last, suspected = regime.size, regime.size + _MOST_FIELDS // form.width + 1, False
    for stop in stops:
        first = done + size - regime.size
        items = packed._replace(items=packed.items[first : first + min(stop, last) - size])
        size, low, high, suspected = _run(
            items, states, cuts, work, size, low, high, rule.has_hull, limits
        )
        if suspected or size == last:
            break
    gains, scores = work[_GAIN, :, low:high].sum(axis=0), work[_SCORE, 0, low:high]
    suspect = Suspect(size, cuts[low:high].tolist(), gains.tolist(), scores.tolist())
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
    limits: _Limits,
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
    packed: PackedForm, states: Floats, work: Floats, low: int, high: int, limits: _Limits
) -> bool:
    """Whether some cut may pass. If so, it leaves bounds on the gains and scores in the work."""
    middle, near, suspected = states.shape[1] // 2, False, False
    for b in range(len(packed.blocks)):
        field, whole = packed.blocks[b, FIELD], work[_COST, b, middle]
        most = states[field, middle] - limits.min_size
        for j in span(low, high):
            gain, after = whole - work[_BEFORE, b, j] - work[_COST, b, j], states[field, j]
            bound = (0.0 if gain < 0 else gain) * (1 / TRUST) + ROUNDING * abs(whole)
            bound = bound if bound < math.inf else math.inf  # NaN too
            bound = bound if (after >= limits.min_size) & (after <= most) else 0.0
            work[_GAIN, b, j] = bound
            near |= bound > limits.near
    if near:
        for j in range(low, high):
            work[_SCORE, 0, j] = _score(packed, states, work, j, limits)
            suspected |= work[_SCORE, 0, j] > limits.threshold
    return suspected


@_folded
def _score(packed: PackedForm, states: Floats, work: Floats, j: int, limits: _Limits) -> float:
    """A bound on the score of column ``j``, from those on its blocks' gains."""
    middle, score, dof = states.shape[1] // 2, 0.0, 0.0
    for b in range(len(packed.blocks)):
        field = packed.blocks[b, FIELD]
        shorter = min(states[field, j], states[field, middle] - states[field, j])
        if shorter >= limits.min_size:
            score += work[_GAIN, b, j] / (1 + limits.bartlett / (shorter - limits.saturated))
            dof += limits.block_dofs[b]
    return score * float(limits.scales[int(dof + 0.5)])
