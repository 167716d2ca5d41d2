"""Estimating a negative binomial's shape from a series whose level may change.

Given their total, two counts of one mean and shape are split as a beta-binomial, whatever the mean
is. So the likelihood of the splits between neighbours depends on the shape alone.
"""

import math

import numpy as np

from fmodel._engine import log_beta
from fmodel.core import Floats

_LEAST, _MOST = 1e-3, 1e6  # of the shape
_POISSON = 100  # a shape of so many times the count adds a hundredth to a Poisson's variance
_MOST_PAIRS = 4000  # they fix the shape to within a few percent
_ACROSS_A_CHANGE = 0.01  # the share of pairs that may be split in any way at all


def shape_from_neighbours(counts: Floats) -> float:
    """The shape of greatest conditional likelihood; the greatest shape if the data cannot tell."""
    starts = np.unique(np.linspace(0, max(len(counts) - 2, 0), _MOST_PAIRS).astype(np.intp))
    pairs = np.column_stack([counts[starts], counts[np.minimum(starts + 1, len(counts) - 1)]])
    pairs, repeats = np.unique(np.sort(pairs, axis=1), axis=0, return_counts=True)
    a, b = pairs.T
    uniform = log_beta(a + 1, b + 1)

    def best_of(log_shapes: Floats) -> float:
        shapes = np.exp(log_shapes)[:, None]
        odds = log_beta(a + shapes, b + shapes) - log_beta(shapes, shapes) - uniform
        likelihoods = np.logaddexp(odds, math.log(_ACROSS_A_CHANGE)) @ repeats
        return float(log_shapes[np.flatnonzero(likelihoods >= likelihoods.max() - 1e-4)[-1]])

    most = max(_MOST, _POISSON * float(np.median(counts)))
    coarse, step = np.linspace(math.log(_LEAST), math.log(most), 22, retstep=True)
    fine = best_of(coarse) + np.linspace(-step, step, 41)
    return math.exp(best_of(fine.clip(coarse[0], coarse[-1])))
