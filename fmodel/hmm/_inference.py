"""The recursions on data: the choice of a path, and the errors for items that cannot occur."""

import math

import numpy as np

from fmodel._engine import worth_compiling
from fmodel.core import Batch, Bools, DataError, Floats, Ints, ItemError, ParameterError, show
from fmodel.core._batches import counts
from fmodel.hmm._recursions import Chain, Smoothed, forward, forward_backward, viterbi

_SECONDS_PER_STEP = 20e-6
"""For an item in the plain forward-backward, whatever the number of states."""
_SECONDS_PER_CELL = 15e-9
"""For an item and three states in the scan."""

# Forward-backward with NumPy alone, in a logarithmic number of steps.
#
# An item acts on a belief as a matrix does on a vector, and matrix products are associative. So
# neighbouring matrices can be multiplied in pairs, all at once, which halves the problem.

_LOWEST = -1e300  # stands in for a largest value of -inf, which cannot be subtracted


def _log_sum(logs: Floats) -> Floats:
    """The logarithm of the sum over the first axis."""
    top = np.maximum(logs.max(axis=0), _LOWEST)
    total: Floats = top + np.log(np.exp(logs - top).sum(axis=0))
    return total


def _before_each(first: Floats, matrices: Floats) -> Floats:
    """``first``, times all the matrices before each. Each result is known up to a factor."""
    k, _, n = matrices.shape
    if n <= 1:
        return first[:, None]
    even, odd = matrices[:, :, 0 : n - 1 : 2], matrices[:, :, 1::2]
    pairs = _log_sum(even.swapaxes(0, 1)[:, :, None] + odd[:, None])
    pairs -= np.maximum(pairs.max(axis=(0, 1)), _LOWEST)
    found = np.empty((k, n))
    found[:, ::2] = _before_each(first, np.dstack([pairs, matrices[:, :, -1]]) if n % 2 else pairs)
    found[:, 1::2] = _log_sum(found[:, None, 0 : n - 1 : 2] + even)
    return found


def scanned(chain: Chain, densities: Floats, starts: Bools) -> Smoothed:
    """What ``forward_backward`` computes."""
    steps = np.where(starts, chain.initial[:, None], chain.transitions[:, :, None]) + densities
    flat = np.zeros(len(densities))
    before = _before_each(flat, steps)
    after = _before_each(flat, steps.swapaxes(0, 1)[:, :, ::-1])[:, ::-1]
    ways = (before - _log_sum(before))[:, None] + steps
    joint = _log_sum(ways)
    total = _log_sum(joint + after)
    moves = np.exp(ways + (after - total))
    return Smoothed(_log_sum(joint), moves.sum(axis=0), moves @ ~starts)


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
    by_scan = _SECONDS_PER_CELL * k**3
    if worth_compiling(passes * n * min(by_scan, _SECONDS_PER_STEP)):
        from fmodel.hmm._kernels import compiled_forward_backward as recursion
    else:
        recursion = scanned if n and by_scan < _SECONDS_PER_STEP else forward_backward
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
    if not tops.max(initial=0) < math.inf:
        raise DataError(
            "a state's density is infinite or NaN, as when it has collapsed onto tied items; "
            "use fewer states, or a family that is calibrated or keeps a least spread"
        )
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
