"""The forward-backward and Viterbi recursions: their plain forms, a scan, and the choice of one.

The plain forms work on logarithms, so nothing underflows. ``densities[j, t]`` is the log-density of
item ``t`` in state ``j``, and ``starts[t]`` says whether a new sequence starts there. Each item's
*term* is its log-density, given the items before it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from fmodel._engine import worth_compiling
from fmodel.core import Batch, Bools, DataError, Floats, Ints, ItemError, ParameterError, show
from fmodel.core._batches import counts
from fmodel.mixture import require_bounded

T = TypeVar("T")
Recursion: TypeAlias = Callable[["Chain", Floats, Bools], tuple[T, Floats]]
Smoothed: TypeAlias = tuple[tuple[Floats, Floats], Floats]
"""The probability of each state at each item, and the expected number of each move; the terms."""

_SECONDS_PER_STEP = 20e-6
"""For an item in the plain forward-backward, whatever the number of states."""
_SECONDS_PER_CELL = 40e-9
"""For an item and a pair of states in the scan, which is quicker while the states are few."""
LEAST_CHANCE = 1e-80
"""If no probability of a chain is lower, it forgets so fast that the scan loses nothing to
underflow."""


class Chain(NamedTuple):
    """The logarithms of a Markov chain's initial and transition probabilities."""

    initial: Floats
    transitions: Floats


def chain_of(initial: Floats, transitions: Floats) -> Chain:
    with np.errstate(divide="ignore"):
        return Chain(np.log(initial), np.log(transitions))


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
    return (shares, counts), terms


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


def _before_each(matrices: Floats) -> Floats:
    """For each of some series: a flat vector times all the matrices before each, scaled to 1."""
    *shape, _, n = matrices.shape
    if n <= 1:
        return np.full((*shape, 1), 1 / shape[1])
    pairs, odd = matrices[..., ::2].copy(), matrices[..., 1::2].copy()
    even, found = pairs[..., : n // 2].copy(), np.empty((*shape, n))
    np.einsum("sijt,sjkt->sikt", even, odd, out=pairs[..., : n // 2])
    found[..., ::2] = before = _before_each(pairs / pairs.sum(axis=(1, 2), keepdims=True))
    between = np.einsum("sit,sijt->sjt", before[..., : n // 2], even)
    found[..., 1::2] = between / between.sum(axis=1, keepdims=True)
    return found


def scanned(chain: Chain, densities: Floats, starts: Bools) -> Smoothed:
    """``forward_backward`` in a logarithmic number of steps, if no probability is below the least.

    An item acts on a belief as a matrix does on a vector, and matrix products are associative. So
    neighbouring matrices can be multiplied in pairs, all at once, which halves the problem.
    """
    initial, transitions, cells = map(np.exp, (*chain, densities))
    steps = transitions[:, :, None] * cells
    steps[:, :, starts] = initial[:, None] * cells[:, starts]
    before, backwards = _before_each(np.array([steps, steps.swapaxes(0, 1)[:, :, ::-1]]))
    joint = np.einsum("it,ijt->jt", before, steps)
    after = backwards[:, ::-1] / (joint * backwards[:, ::-1]).sum(axis=0)
    counts = transitions * ((before * ~starts) @ (cells * after).T)
    return (joint * after, counts), np.log(joint.sum(axis=0))


def starts_of(lengths: Batch[int] | None, size: int) -> Bools:
    """Which of so many items start a sequence."""
    try:
        sizes = np.array([size]) if lengths is None else counts(lengths)
    except DataError:
        raise ParameterError(
            f"lengths must be the number of items in each sequence, not {show(lengths)}"
        ) from None
    if sizes.sum() != size:
        raise DataError(
            f"the lengths add up to {sizes.sum():,.0f}, but there are {size:,} items; "
            "put the sequences end to end, and give the length of each"
        )
    starts = np.zeros(size, np.bool_)
    starts[(sizes.cumsum() - sizes)[sizes > 0].astype(np.intp)] = True
    return starts


def smoothed(chain: Chain, densities: Floats, starts: Bools, passes: int = 1) -> Smoothed:
    """The E-step, by the quickest way for a call that takes so many."""
    k, n = densities.shape
    mixes = min(chain.initial.min(), chain.transitions.min()) > math.log(LEAST_CHANCE) - 1
    by_scan = _SECONDS_PER_CELL * k * k if n and mixes else math.inf
    if worth_compiling(passes * n * min(by_scan, _SECONDS_PER_STEP)):
        from fmodel.hmm._kernels import compiled_forward_backward

        return _run(compiled_forward_backward, chain, densities, starts)
    recursion = scanned if by_scan < _SECONDS_PER_STEP else forward_backward
    return _run(recursion, chain, densities, starts)


def likeliest_path(chain: Chain, densities: Floats, starts: Bools) -> Ints:
    if worth_compiling(len(starts) * _SECONDS_PER_STEP / 4):
        from fmodel.hmm._kernels import compiled_viterbi

        return _run(compiled_viterbi, chain, densities, starts)[0]
    return _run(viterbi, chain, densities, starts)[0]


def filtered(chain: Chain, densities: Floats) -> Floats:
    """The logarithms of the beliefs along one sequence."""
    starts = np.arange(densities.shape[1]) == 0
    if worth_compiling(len(starts) * _SECONDS_PER_STEP / 2):
        from fmodel.hmm._kernels import compiled_forward

        return _run(compiled_forward, chain, densities, starts)[0]
    return _run(forward, chain, densities, starts)[0]


def _run(
    recursion: Recursion[T], chain: Chain, densities: Floats, starts: Bools
) -> tuple[T, Floats]:
    """Each item's greatest log-density is taken out, in place, so that a spike costs no digits.

    An item that every state rules out is left saying nothing about the state.
    """
    require_bounded(tops := densities.max(axis=0))
    with np.errstate(invalid="ignore", divide="ignore"):
        densities -= tops
        if tops.min(initial=0) == -math.inf:
            densities[:, tops == -math.inf] = 0.0
        found, terms = recursion(chain, densities, starts)
    if not terms.min(initial=0) > -math.inf:
        raise ItemError(
            int(np.argmin(terms > -math.inf)),
            "cannot come from any state that the chain can be in there; "
            "give the transitions and the initial state that it needs a probability above 0",
        )
    return found, terms + tops
