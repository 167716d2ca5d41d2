"""How much the responsibilities can vary within a box, given its middle and its reach.

The log-odds of a component against the box's leader, the highest bell at its middle, is a
quadratic: a constant, a term for each axis and a term for each pair of axes. Each term is bounded
on its own. That bounds the odds, and so the responsibilities.
"""

import math

from fmodel._engine.kernels import kernel_with
from fmodel.core import Floats, Ints
from fmodel.mixture._constants import NARROW
from fmodel.mixture._quadratic._arrays import CHUNK, Bells
from fmodel.mixture._quadratic._kernels._e_step import (
    add_multiple,
    exponentiate,
    fill,
    fused,
    heights,
    multiply,
    shift,
)

_SURE = 30.0  # past these log-odds, a responsibility is 1 to 13 digits


@fused
def _less_leader(values: Floats, leaders: Ints, size: int, lead: Floats) -> None:
    """From each bell's value in each box, subtract the leader's."""
    for i in range(size):
        lead[i] = values[leaders[i], i]
    for j in range(len(values)):
        add_multiple(values[j], -1.0, lead, size)


@fused
def _widen(bounds: Floats, terms: Floats, reach: Floats, size: int, signed: bool) -> None:
    """Allow for ``terms * t``, for any t from 0, or if ``signed`` from ``-reach``, to ``reach``."""
    least, most, mirror = bounds[0], bounds[1], -1.0 if signed else 0.0
    for j in range(len(terms)):
        for i in range(size):
            end = terms[j, i] * reach[i]
            other = mirror * end
            least[j, i] += other if other < end else end
            most[j, i] += end if other < end else other


@fused
def _ranges(least: Floats, most: Floats, size: int, all_least: Floats, all_most: Floats) -> None:
    """From bounds on the log-odds to the range of each responsibility, which replaces ``most``."""
    fill(all_least, 0.0, size)
    fill(all_most, 0.0, size)
    for j in range(len(least)):
        for i in range(size):
            most[j, i] = most[j, i] if most[j, i] < _SURE else _SURE
        exponentiate(least[j], size)
        exponentiate(most[j], size)
        add_multiple(all_least, 1.0, least[j], size)
        add_multiple(all_most, 1.0, most[j], size)
    for j in range(len(least)):
        for i in range(size):
            highest = most[j, i] / (most[j, i] + (all_least[i] - least[j, i]))
            lowest = least[j, i] / (least[j, i] + (all_most[i] - most[j, i]))
            most[j, i] = abs(highest - lowest)


@kernel_with(_nrt=False, fastmath={"contract"})
def bound_variations(
    middles: Floats,
    reach: Floats,
    bells: Bells,
    worst: Floats,
    bounds: Floats,
    leaders: Ints,
    work: Floats,
) -> None:
    """Raise ``worst`` to the most that a responsibility can vary in each box; more if it is wide.

    ``bounds`` has three chunks for each bell, and ``work`` one for each dimension and two more.
    """
    dim, k = len(middles), len(bells.peaks)
    least, most, terms, one, other = bounds[0], bounds[1], bounds[2], work[dim], work[dim + 1]
    for start in range(0, len(worst), CHUNK):
        size = CHUNK if start + CHUNK < len(worst) else len(worst) - start
        heights(middles, start, size, bells, least, work)
        for i in range(size):
            leader = 0
            for j in range(k):
                leader = j if least[j, i] > least[leader, i] else leader
            leaders[i] = leader
        _less_leader(least, leaders, size, one)
        for j in range(k):
            shift(most[j], least[j], 0.0, size)
        for a in range(dim):
            for j in range(k):  # the slopes along this axis
                fill(terms[j], 0.0, size)
                for b in range(dim):
                    shift(one, middles[b, start:], -bells.centres[j, b], size)
                    add_multiple(terms[j], -bells.precisions[j, a, b], one, size)
            _less_leader(terms, leaders, size, one)
            _widen(bounds, terms, reach[a, start:], size, True)
            for b in range(a + 1):  # the curvatures
                for j in range(k):
                    fill(terms[j], -bells.precisions[j, a, b] / (2 if a == b else 1), size)
                _less_leader(terms, leaders, size, one)
                multiply(other, reach[a, start:], reach[b, start:], size)
                _widen(bounds, terms, other, size, a != b)
        _ranges(least, most, size, one, other)
        out = worst[start:]
        for j in range(k):
            fill(one, 0.0, size)  # the squared radius, in this component's sds
            for a in range(dim):
                multiply(other, reach[a, start:], reach[a, start:], size)
                add_multiple(one, bells.precisions[j, a, a] / NARROW**2, other, size)
            for i in range(size):
                uneven = most[j, i] * math.sqrt(one[i] if one[i] > 1 else 1.0)
                out[i] = out[i] if uneven <= out[i] else uneven if uneven == uneven else math.inf
