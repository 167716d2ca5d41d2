"""Forward-backward with NumPy alone, in a logarithmic number of steps.

An item acts on a belief as a matrix does on a vector, and matrix products are associative. So
neighbouring matrices can be multiplied in pairs, all at once, which halves the problem.
"""

import numpy as np

from fmodel.core import Bools, Floats
from fmodel.hmm._recursions import Chain, Smoothed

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
