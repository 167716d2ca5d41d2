"""The screen for a few plain numbers at a time, in Python's own floats.

An item can raise the best gain by no more than the gain of a cut just before it. So the candidates
are weighed only when such gains have used up the room below the threshold, once in a dozen items.
"""

import math
from collections.abc import Sequence
from operator import mul
from typing import TypeAlias

import numpy as np

from fmodel._engine import Running, tolerance
from fmodel.changepoint._monitor._filter import MEMORY, SPAN, Filter, jitter_table
from fmodel.changepoint._monitor._noise import Noise
from fmodel.changepoint._monitor._plain import DEPTH, Regime
from fmodel.changepoint._monitor._rule import Rule
from fmodel.changepoint._monitor._screen import TRUST
from fmodel.core import composite

MOST_PENDING = 512  # items, which are then added to the exact statistics together
_SHORT = 256  # items in a batch, past which it goes to another screen
_NUMBERS = frozenset({float, int, bool, np.float64, np.int64})

# Plain tuples, which are made five times as quickly as named ones.
_Vertex: TypeAlias = tuple[int, float, float, int, "_Vertex | None"]
"""A cut, the total and the cost before it, the length of the chain up to it, and the cut before."""
_Past: TypeAlias = tuple[Filter, tuple[float, ...], tuple[float, ...], int]
"""A filter, with its last values less their mean and its last errors, latest first; a position."""
_Fixed: TypeAlias = tuple[Running[object], float, float]
"""The family, the threshold, and the size at which the regime is next reviewed or refitted."""
Sketch: TypeAlias = tuple[_Fixed, _Past | None, int, float, float, float, _Vertex, _Vertex]
"""A regime's size, total and cost; the room below the threshold; the last cut of each side."""


def few_numbers(batch: object) -> tuple[float, ...]:
    """The items of a short batch of plain numbers; of any other batch, none."""
    if type(batch) is np.ndarray and batch.ndim == 1 and batch.dtype.kind in "fiub":
        batch = batch[: _SHORT + 1].tolist()
    if not isinstance(batch, (list, tuple)) or len(batch) > _SHORT:
        return ()
    try:
        return tuple(map(float, batch)) if _NUMBERS.issuperset(map(type, batch)) else ()
    except OverflowError:
        return ()


def sketch_of(rule: Rule, regime: Regime, noise: Noise, seen: int, near: float) -> Sketch | None:
    """The sketch of a regime that ends at this position, if the model has one."""
    make, past = rule.form and rule.form.running, None
    if not (rule.has_hull and make) or composite(rule.model) or seen < regime.start:
        return None
    if not math.isfinite(near) or (running := make(near)) is None:
        return None
    if rule.filtered:
        (own,), recent = noise.channels[0].filters, np.array(noise.channels[0].recent)
        if len(recent) < MEMORY:
            return None
        lags, errors = (x[::-1].tolist() for x in (recent - own.mean, own.errors(recent, recent)))
        past = own, tuple(lags[: len(own.weights)]), tuple(errors[:SPAN]), seen
    sides = []
    for chain in regime.chains or ((), ()):
        last: _Vertex = (0, total := 0.0, 0.0, 1, None)
        for cut, _, cost, s in chain:
            if cut:
                cost = running.cost(cut, total) if math.isfinite(cost) else math.inf
                last = (cut, total, cost, last[3] + 1, last)
            total += running.total(rule.parts[0].pick(s))
        sides.append(last)
    cost = running.cost(regime.size, total) if regime.size else 0.0
    end = regime.size + min(regime.room(rule), noise.room(seen))
    fixed = running, TRUST * (regime.threshold or rule.threshold), end
    return fixed, past, regime.size, total, cost, -math.inf, sides[0], sides[1]


def sketched(sketch: Sketch, values: Sequence[float]) -> Sketch | None:
    """The sketch with some more items, or None if they need a closer look."""
    fixed, past, size, total, cost, room, rising, falling = sketch
    (feature_of, _, cost_of), threshold, end = fixed
    for x in values:
        if past:
            past, x = _innovation(past, x)
        if not math.isfinite(feature := feature_of(x)):
            return None
        if size:
            rising = (size, total, cost, rising[3] + 1, rising)
            falling = (size, total, cost, falling[3] + 1, falling)
        size, total, before = size + 1, total + feature, cost
        rising, falling = _monotone(rising, size, total, 1), _monotone(falling, size, total, -1)
        cost = cost_of(size, total)
        room -= cost - before - cost_of(1, feature)
        if not room > 0:
            least = cost
            for cut, own, before, _, _ in vertices(rising) + vertices(falling):
                if (both := before + cost_of(size - cut, total - own)) < least:
                    least = both
            if not (room := threshold - tolerance(cost) - (cost - least)) > 0:
                return None
    return (fixed, past, size, total, cost, room, rising, falling) if size < end else None


def _innovation(past: _Past, x: float) -> tuple[_Past, float]:
    """``Filter.innovations`` of one value."""
    own, lags, errors, position = past
    error = x - own.mean - sum(map(mul, own.weights, lags))
    if far := own.shrinkage:
        median, errors = sorted(errors)[SPAN // 2], (error, *errors[:-1])
        level = median - min(max(median - far.centre, -far.slack), far.slack)
        if jitter := far.jitter:
            error += jitter * jitter_table().item(position % len(jitter_table()))
        if (size := abs(error - level)) > (far.sizes[0] or far.sizes[1]):
            most = float(np.interp(size, far.sizes, far.shrunk))
            error = level + math.copysign(min(size, most), error - level)
    return (own, (x - own.mean, *lags)[:-1], errors, position + 1), own.mean + own.gain * error


def _monotone(last: _Vertex, size: int, total: float, sign: int) -> _Vertex:
    while (previous := last[4]) is not None:
        after, before = size - last[0], last[0] - previous[0]
        rises = sign * ((total - last[1]) * before - (last[1] - previous[1]) * after) > 0
        if rises and not (last[3] > DEPTH and after >= before):
            break
        last = previous
    return last


def vertices(last: _Vertex) -> list[_Vertex]:
    found = []
    while last[4] is not None:
        found.append(last)
        last = last[4]
    return found
