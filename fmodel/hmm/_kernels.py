"""The recursions as compiled loops over the items from ``first`` to ``stop``. It loads numba.

Each works in place on a matrix with a row for each state, and so needs no more memory than that.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fmodel._engine.kernels import helper, kernel, span
from fmodel.core import Bools, Floats, Ints
from fmodel.hmm._recursions import Chain, Smoothed

_LEAST_PRIOR, _LEAST_TOTAL = 1e-150, 1e-100
_LOST_IN_ROUNDING = -45.0  # the log of a term that changes no sum of 1 or more
LEAST_LOG = -600.0
"""Densities are raised to this, which avoids slow subnormals. While no predicted probability and
no total falls below the bounds above, that changes no result by as much as 1e-10 of it."""


@kernel
def scaled_forward(
    initial: Floats,
    transitions: Floats,
    cells: Floats,
    starts: Bools,
    totals: Floats,
    first: int,
    stop: int,
) -> bool:
    """Turn densities into beliefs, without logarithms. False if that would lose a state."""
    k, safe = len(initial), True
    for t in span(first, stop):
        total, previous = 0.0, t - np.uint64(1)
        for j in range(k):
            prior = initial[j]
            if not starts[t]:
                prior = 0.0
                for i in range(k):
                    prior += cells[i, previous] * transitions[i, j]
                safe &= prior >= _LEAST_PRIOR
            cells[j, t] *= prior
            total += cells[j, t]
        totals[t], safe, scale = total, safe & (total >= _LEAST_TOTAL), 1 / total
        for j in range(k):
            cells[j, t] *= scale
    return safe


@kernel
def scaled_backward(
    transitions: Floats, cells: Floats, starts: Bools, counts: Floats, first: int, stop: int
) -> None:
    """Turn beliefs into shares, from the last item back, and add up the transitions."""
    k = len(transitions)
    ratios = np.empty(k)
    for back in span(0, stop - first):
        t = np.uint64(stop - 1) - back
        previous = t - np.uint64(1)
        if starts[t]:
            continue
        for j in range(k):
            prior = 0.0
            for i in range(k):
                prior += cells[i, previous] * transitions[i, j]
            ratios[j] = cells[j, t] / prior
        for i in range(k):
            belief, share = cells[i, previous], 0.0
            for j in range(k):
                move = belief * transitions[i, j] * ratios[j]
                counts[i, j] += move
                share += move
            cells[i, previous] = share


@helper
def _log_prior(transitions: Floats, cells: Floats, previous: int, j: int) -> float:
    top, total = -1e300, 0.0
    for i in range(len(transitions)):
        top = max(top, cells[i, previous] + transitions[i, j])
    for i in range(len(transitions)):
        gap = cells[i, previous] + transitions[i, j] - top
        if not gap < _LOST_IN_ROUNDING:
            total += math.exp(gap)
    return top + math.log(total)


@kernel
def log_forward(
    initial: Floats,
    transitions: Floats,
    cells: Floats,
    starts: Bools,
    terms: Floats,
    first: int,
    stop: int,
) -> None:
    """``scaled_forward`` on logarithms, which is slower and loses nothing."""
    k = len(initial)
    for t in range(first, stop):
        top, total = -1e300, 0.0
        for j in range(k):
            cells[j, t] += initial[j] if starts[t] else _log_prior(transitions, cells, t - 1, j)
            top = max(top, cells[j, t])
        for j in range(k):
            total += math.exp(cells[j, t] - top)
        terms[t] = top + math.log(total)
        for j in range(k):
            cells[j, t] -= terms[t]


@kernel
def log_backward(
    transitions: Floats,
    beliefs: Floats,
    shares: Floats,
    starts: Bools,
    counts: Floats,
    first: int,
    stop: int,
) -> None:
    """``scaled_backward`` from the logarithms of the beliefs."""
    k = len(transitions)
    for t in range(stop - 1, first - 1, -1):
        if starts[t]:
            continue
        for i in range(k):
            shares[i, t - 1] = 0.0
        for j in range(k):
            if not shares[j, t] > 0:
                continue
            prior = _log_prior(transitions, beliefs, t - 1, j)
            for i in range(k):
                gap = beliefs[i, t - 1] + transitions[i, j] - prior
                move = 0.0 if gap < LEAST_LOG else math.exp(gap) * shares[j, t]
                counts[i, j] += move
                shares[i, t - 1] += move


@kernel
def best_ways(
    states: tuple[int, ...],
    arrivals: Floats,
    densities: Floats,
    starts: Bools,
    best: Floats,
    origins: NDArray[np.uint8],
    terms: Floats,
    first: int,
    stop: int,
) -> None:
    """Carry ``best``, the log-probability of the best path to each state, across the items.

    Row ``j`` of ``arrivals`` has the ways into state ``j``, and row ``k + j`` those at a start. The
    length of a tuple is known to the compiler, which unrolls the loops over ``states``.
    """
    k = len(states) if len(states) > 1 else len(best)
    following = np.empty(k)
    for t in span(first, stop):
        top, row = -math.inf, np.uint64(k if starts[t] else 0)
        for j in range(k):
            origin, most = 0, best[0] + arrivals[row + np.uint64(j), 0]
            for i in range(1, k):
                way = best[i] + arrivals[row + np.uint64(j), i]
                origin, most = (i if way > most else origin), (way if way > most else most)
            origins[t, j], following[j] = origin, most + densities[j, t]
            top = following[j] if following[j] > top else top
        terms[t] = top
        for j in range(k):
            best[j] = following[j] - top


@kernel
def trace_back(origins: NDArray[np.uint8], path: Ints) -> None:
    for t in range(len(path) - 1, 0, -1):
        path[t - 1] = origins[t, path[t]]


_MOVES = 2**22  # items times pairs of states, in one slice
_MOST_UNROLLED = 8  # states; each number up to this has machine code of its own


def _slices(densities: Floats) -> list[tuple[int, int]]:
    k, n = densities.shape
    step = max(_MOVES // (k * k), 1)
    return [(first, min(first + step, n)) for first in range(0, n, step)]


def compiled_forward(chain: Chain, densities: Floats, starts: Bools) -> tuple[Floats, Floats]:
    beliefs, terms = np.ascontiguousarray(densities), np.empty(len(starts))
    for first, stop in _slices(beliefs):
        log_forward(chain.initial, chain.transitions, beliefs, starts, terms, first, stop)
    return beliefs, terms


def compiled_forward_backward(chain: Chain, densities: Floats, starts: Bools) -> Smoothed:
    """With probabilities that are rescaled at each item; on logarithms only if that is unsafe."""
    initial, transitions = np.exp(chain.initial), np.exp(chain.transitions)
    slices = _slices(densities)
    totals, counts = np.empty(len(starts)), np.zeros_like(transitions)
    shares = np.maximum(densities, LEAST_LOG, order="C")
    np.exp(shares, out=shares)
    if all(scaled_forward(initial, transitions, shares, starts, totals, a, b) for a, b in slices):
        for first, stop in reversed(slices):
            scaled_backward(transitions, shares, starts, counts, first, stop)
        return Smoothed(np.log(totals, out=totals), shares, counts)
    beliefs, terms = compiled_forward(chain, densities, starts)
    np.exp(beliefs, out=shares)
    for first, stop in reversed(slices):
        log_backward(chain.transitions, beliefs, shares, starts, counts, first, stop)
    return Smoothed(terms, shares, counts)


def compiled_viterbi(chain: Chain, densities: Floats, starts: Bools) -> tuple[Ints, Floats]:
    (k, n), cells = densities.shape, np.ascontiguousarray(densities)
    best, terms, origins = np.zeros(k), np.empty(n), np.empty((n, k), np.uint8)
    states = (0,) * (k if k <= _MOST_UNROLLED else 1)
    arrivals = np.vstack([chain.transitions.T, np.repeat(chain.initial[:, None], k, axis=1)]).copy()
    for first, stop in _slices(cells):
        best_ways(states, arrivals, cells, starts, best, origins, terms, first, stop)
    path = np.full(n, best.argmax())
    trace_back(origins, path)
    return path, terms
