"""The recursions on data: the choice of a path, and the errors for items that cannot occur."""

import math

import numpy as np

from fmodel._engine import worth_compiling
from fmodel.core import Batch, Bools, DataError, Floats, Ints, ItemError, ParameterError, show
from fmodel.core._batches import counts
from fmodel.hmm._recursions import Chain, Smoothed, forward, forward_backward, viterbi
from fmodel.mixture import require_bounded

_SECONDS_PER_STEP = 20e-6
"""For an item in the plain forward-backward, whatever the number of states."""
_SECONDS_PER_CELL = 40e-9
"""For an item and a pair of states in the scan, which is quicker while the states are few."""
LEAST_CHANCE = 1e-80
"""If no probability of a chain is lower, it forgets so fast that the scan loses nothing to
underflow."""

# Forward-backward with NumPy alone, in a logarithmic number of steps.
#
# An item acts on a belief as a matrix does on a vector, and matrix products are associative. So
# neighbouring matrices can be multiplied in pairs, all at once, which halves the problem.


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
    """What ``forward_backward`` computes, for a chain with no probability below the least."""
    initial, transitions, cells = (
        np.exp(chain.initial),
        np.exp(chain.transitions),
        np.exp(densities),
    )
    steps = transitions[:, :, None] * cells
    steps[:, :, starts] = initial[:, None] * cells[:, starts]
    before, backwards = _before_each(np.array([steps, steps.swapaxes(0, 1)[:, :, ::-1]]))
    joint = np.einsum("it,ijt->jt", before, steps)
    after = backwards[:, ::-1] / (joint * backwards[:, ::-1]).sum(axis=0)
    counts = transitions * ((before * ~starts) @ (cells * after).T)
    return Smoothed(np.log(joint.sum(axis=0)), joint * after, counts)


def chain_of(initial: Floats, transitions: Floats) -> Chain:
    with np.errstate(divide="ignore"):
        return Chain(np.log(initial), np.log(transitions))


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
    """The E-step, by the quickest way for a call that takes so many. It changes ``densities``."""
    (k, n), tops = densities.shape, _take_out_tops(densities)
    mixes = min(chain.initial.min(), chain.transitions.min()) > math.log(LEAST_CHANCE) - 1
    by_scan = _SECONDS_PER_CELL * k * k if n and mixes else math.inf
    if worth_compiling(passes * n * min(by_scan, _SECONDS_PER_STEP)):
        from fmodel.hmm._kernels import compiled_forward_backward as recursion
    else:
        recursion = scanned if by_scan < _SECONDS_PER_STEP else forward_backward
    with np.errstate(invalid="ignore", divide="ignore"):
        found = recursion(chain, densities, starts)
    return found._replace(terms=_possible(found.terms) + tops)


def likeliest_path(chain: Chain, densities: Floats, starts: Bools) -> Ints:
    _take_out_tops(densities)
    if worth_compiling(len(starts) * _SECONDS_PER_STEP / 4):
        from fmodel.hmm._kernels import compiled_viterbi as recursion
    else:
        recursion = viterbi
    with np.errstate(invalid="ignore"):
        path, terms = recursion(chain, densities, starts)
    _possible(terms)
    return path


def filtered(chain: Chain, densities: Floats) -> Floats:
    """The logarithms of the beliefs along one sequence."""
    _take_out_tops(densities)
    starts = np.arange(densities.shape[1]) == 0
    if worth_compiling(len(starts) * _SECONDS_PER_STEP / 2):
        from fmodel.hmm._kernels import compiled_forward as recursion
    else:
        recursion = forward
    with np.errstate(invalid="ignore"):
        beliefs, terms = recursion(chain, densities, starts)
    _possible(terms)
    return beliefs


def _take_out_tops(densities: Floats) -> Floats:
    """Subtract each item's greatest log-density, so that a spike costs the others no digits.

    An item that every state rules out is left saying nothing about the state.
    """
    tops: Floats = densities.max(axis=0)
    require_bounded(tops)
    with np.errstate(invalid="ignore"):
        densities -= tops
    if tops.min(initial=0) == -math.inf:
        densities[:, tops == -math.inf] = 0.0
    return tops


def _possible(terms: Floats) -> Floats:
    if not terms.min(initial=0) > -math.inf:
        raise ItemError(
            int(np.argmin(terms > -math.inf)),
            "cannot come from any state that the chain can be in there; "
            "give the transitions and the initial state that it needs a probability above 0",
        )
    return terms
