"""The recursions as compiled loops over one part of the items at a time. It loads numba.

Each works in place on a matrix with a row for each state, and so needs no more memory than that.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._engine.kernels import helper, kernel, span, unsigned
from fmodel.core import Bools, Floats, Ints

_LEAST = 1e-100  # of a predicted probability, and of an item's total, without logarithms
_LEAST_LOG, _NO_BELIEF = -500.0, 1e-200
"""Densities are raised to the first, and beliefs below the second are 0, which avoids slow
subnormals. While nothing falls below ``_LEAST``, that changes no result."""
_NO_SHARE = 1e-20  # among many states most have less of an item, and are passed over
_LOST_IN_ROUNDING = -45.0  # the log of a term that changes no sum of 1 or more
_MOVES = 2**22  # items times pairs of states, in one part
_MOST_UNROLLED = 8  # states; each number up to this has machine code of its own

Chain: TypeAlias = tuple[Floats, Floats]
"""The initial and the transition probabilities, or their logarithms."""
Part: TypeAlias = tuple[int, int]
"""The first item, and the one after the last."""


@helper
def _prior(transitions: Floats, cells: Floats, previous: int, j: int) -> float:
    total = 0.0
    for i in range(len(transitions)):
        total += cells[i, previous] * transitions[i, j]
    return total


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
def scaled_forward(chain: Chain, cells: Floats, starts: Bools, totals: Floats, part: Part) -> bool:
    """Turn densities into beliefs, without logarithms. False if that would lose a state."""
    (initial, transitions), k, safe = chain, len(cells), True
    for t in span(part[0], part[1]):
        total, previous = 0.0, unsigned(t - 1)
        for j in range(k):
            prior = initial[j] if starts[t] else _prior(transitions, cells, previous, j)
            safe &= starts[t] | (prior >= _LEAST)
            cells[j, t] *= prior
            total += cells[j, t]
        totals[t], safe, scale = total, safe & (total >= _LEAST), 1 / total
        for j in range(k):
            cells[j, t] *= scale if cells[j, t] > _NO_BELIEF * total else 0.0
    return safe


@kernel
def log_forward(chain: Chain, cells: Floats, starts: Bools, terms: Floats, part: Part) -> None:
    """``scaled_forward`` on logarithms, which is slower and loses nothing."""
    (initial, transitions), k = chain, len(cells)
    for t in range(part[0], part[1]):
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
def backward(
    transitions: Floats, cells: Floats, starts: Bools, counts: Floats, part: Part, logs: bool
) -> None:
    """Turn beliefs into shares, from the last item back, and add up the transitions.

    With ``logs`` the transitions and beliefs are logarithms, except at the end of a sequence.
    """
    k, shares = len(cells), np.zeros(len(cells))
    for place in range(part[1] - 1, part[0] - 1, -1):
        t, previous = unsigned(place), unsigned(place - 1)
        if starts[t]:
            continue
        for j in range(k):
            if cells[j, t] <= _NO_SHARE:
                continue
            log_prior = _log_prior(transitions, cells, previous, j) if logs else 0.0
            ratio = cells[j, t] / (1.0 if logs else _prior(transitions, cells, previous, j))
            for i in range(k):
                belief, chance = cells[i, previous], transitions[i, j]
                move = ratio * (math.exp(belief + chance - log_prior) if logs else belief * chance)
                counts[i, j] += move
                shares[i] += move
        for i in range(k):
            cells[i, previous], shares[i] = shares[i], 0.0


@kernel
def best_ways(
    states: tuple[int, ...],
    arrivals: Floats,
    densities: Floats,
    starts: Bools,
    best: Floats,
    origins: NDArray[np.uint8],
    terms: Floats,
    part: Part,
) -> None:
    """Carry ``best``, the log-probability of the best path to each state, across the items.

    Row ``j`` of ``arrivals`` has the ways into state ``j``, and row ``k + j`` those at a start. The
    length of a tuple is known to the compiler, which unrolls the loops over ``states``.
    """
    k = len(states) if len(states) > 1 else len(best)
    following = np.empty(k)
    for t in span(part[0], part[1]):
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


def _parts(densities: Floats) -> list[Part]:
    k, n = densities.shape
    step = max(_MOVES // (k * k), 1)
    return [(first, min(first + step, n)) for first in range(0, n, step)]


def compiled_forward(chain: Chain, densities: Floats, starts: Bools) -> tuple[Floats, Floats]:
    beliefs, terms = np.ascontiguousarray(densities), np.empty(len(starts))
    for part in _parts(beliefs):
        log_forward(chain, beliefs, starts, terms, part)
    return beliefs, terms


def compiled_forward_backward(
    chain: Chain, densities: Floats, starts: Bools
) -> tuple[tuple[Floats, Floats], Floats]:
    """With probabilities that are rescaled at each item; on logarithms only if that is unsafe."""
    plain, parts = (np.exp(chain[0]), np.exp(chain[1])), _parts(densities)
    totals, counts = np.empty(len(starts)), np.zeros_like(chain[1])
    cells = np.maximum(densities, _LEAST_LOG, order="C")
    np.exp(cells, out=cells)
    if logs := not all(scaled_forward(plain, cells, starts, totals, part) for part in parts):
        (cells, terms), ends = compiled_forward(chain, densities, starts), np.roll(starts, -1)
        cells[:, ends] = np.exp(cells[:, ends])
    for part in reversed(parts):
        backward(chain[1] if logs else plain[1], cells, starts, counts, part, logs)
    return (cells, counts), terms if logs else np.log(totals, out=totals)


def compiled_viterbi(chain: Chain, densities: Floats, starts: Bools) -> tuple[Ints, Floats]:
    (k, n), cells = densities.shape, np.ascontiguousarray(densities)
    best, terms, origins = np.zeros(k), np.empty(n), np.empty((n, k), np.uint8)
    states = (0,) * (k if k <= _MOST_UNROLLED else 1)
    arrivals = np.vstack([chain[1].T, np.repeat(chain[0][:, None], k, axis=1)]).copy()
    for part in _parts(cells):
        best_ways(states, arrivals, cells, starts, best, origins, terms, part)
    path = np.full(n, best.argmax())
    trace_back(origins, path)
    return path, terms
