"""Running the loops a slice at a time, so that Ctrl-C is heard between slices."""

import numpy as np

from fmodel.core import Bools, Floats, Ints
from fmodel.hmm._kernels._loops import (
    LEAST_LOG,
    best_ways,
    log_backward,
    log_forward,
    scaled_backward,
    scaled_forward,
    trace_back,
)
from fmodel.hmm._recursions import Chain, Smoothed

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
    initial, transitions, slices = (
        np.exp(chain.initial),
        np.exp(chain.transitions),
        _slices(densities),
    )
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
