"""The forward-backward and Viterbi recursions in their plain form, which faster ones are held to.

All work on logarithms, so nothing underflows. ``densities[j, t]`` is the log-density of item ``t``
in state ``j``, and ``starts[t]`` says whether a new sequence starts there.
"""

from typing import NamedTuple

import numpy as np

from fmodel.core import Bools, Floats, Ints


class Chain(NamedTuple):
    """The logarithms of a Markov chain's initial and transition probabilities."""

    initial: Floats
    transitions: Floats


class Smoothed(NamedTuple):
    """What the E-step finds."""

    terms: Floats
    """Each item's log-density, given the items before it."""
    shares: Floats
    """The probability of each state (a row) at each item (a column), given all the items."""
    counts: Floats
    """The expected number of transitions from each state to each."""


def predicted(chain: Chain, belief: Floats) -> Floats:
    """The belief about the next state, from the belief about this one."""
    return np.asarray(np.logaddexp.reduce(belief[:, None] + chain.transitions, axis=0))


def forward(chain: Chain, densities: Floats, starts: Bools) -> tuple[Floats, Floats]:
    """The belief about each item's state, given the items so far; and each item's term."""
    beliefs, terms = np.empty_like(densities), np.empty(len(starts))
    for t, start in enumerate(starts):
        prior = chain.initial if start else predicted(chain, beliefs[:, t - 1])
        joint = prior + densities[:, t]
        terms[t] = np.logaddexp.reduce(joint)
        beliefs[:, t] = joint - terms[t]
    return beliefs, terms


def forward_backward(chain: Chain, densities: Floats, starts: Bools) -> Smoothed:
    """Go back from the end, and share each state's probability among the states before it."""
    beliefs, terms = forward(chain, densities, starts)
    shares, counts = np.exp(beliefs), np.zeros_like(chain.transitions)
    for t in np.flatnonzero(~starts)[::-1]:
        ways = beliefs[:, t - 1, None] + chain.transitions
        moves = np.nan_to_num(np.exp(ways - predicted(chain, beliefs[:, t - 1]))) * shares[:, t]
        shares[:, t - 1] = moves.sum(axis=1)
        counts += moves
    return Smoothed(terms, shares, counts)


def viterbi(chain: Chain, densities: Floats, starts: Bools) -> tuple[Ints, Floats]:
    """The likeliest path, and each item's term of its log-probability. Lower states win ties."""
    k, n = densities.shape
    best, terms, origins = np.zeros(k), np.empty(n), np.empty((n, k), np.int64)
    for t, start in enumerate(starts):
        ways = best[:, None] + (chain.initial if start else chain.transitions)
        origins[t], best = ways.argmax(axis=0), ways.max(axis=0) + densities[:, t]
        terms[t] = best.max()
        best -= terms[t]
    path = np.full(n, best.argmax())
    for t in range(n - 1, 0, -1):
        path[t - 1] = origins[t, path[t]]
    return path, terms
