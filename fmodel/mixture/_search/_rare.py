"""Finding a group that is too rare for a sample, among the items that a fit explains worst."""

import math
from contextlib import suppress

import numpy as np

from fmodel.core import Floats, S, Theta, X
from fmodel.core._batches import take
from fmodel.mixture._em import MixtureEm, Parameters
from fmodel.mixture._observations import Observations, observe
from fmodel.mixture._search._starts import clusterings

_SEEDS, _PARTS = (8, 64, 512), 3
"""The new component is tried on so many of the worst items, and on each of a few parts of them."""
_ITERATIONS = 6
_CHUNK = 2**15  # the items whose shares are held at a time


def with_rare_group(
    data: Observations[X, Theta, S], at: Parameters[Theta], seed: int
) -> Parameters[Theta] | None:
    """The mixture with a new component in place of the one that is missed least, if one pays."""
    chunks, losses = [], data.n * np.log(np.maximum(1 - at.weights, 1e-12))
    for some in (slice(first, first + _CHUNK) for first in range(0, len(data.items), _CHUNK)):
        own, shares = MixtureEm(observe(data.model, data.items[some], once=True)).expect(at)
        losses -= np.log(np.maximum(1 - shares, 1e-12)) @ data.weights[some]
        chunks.append(own)
    densities = np.concatenate(chunks).clip(-1e300)
    worst = densities.argpartition(min(_SEEDS[-1], len(densities) - 1))[: _SEEDS[-1]]
    worst = worst[densities[worst].argsort()]
    few = observe(data.model, take(data.items, worst), data.weights[worst], data.estimator)
    with suppress(ArithmeticError, ValueError):  # a family with no floor can collapse
        gain, weight, theta = _best_addition(few, densities[worst], densities.max(), data.n, seed)
        if gain > (data.model.dof + 1) / 2 * math.log(data.n):
            rest = at.only([j for j in range(len(losses)) if j != losses.argmin()])
            weights = np.append(rest.weights * (1 - weight), weight)
            return Parameters(weights, (*rest.components, theta))
    return None


def _best_addition(
    few: Observations[X, Theta, S], densities: Floats, peak: float, n: float, seed: int
) -> tuple[float, float, Theta]:
    """The gain, the weight and the theta of one more component, by EM for that component alone.

    It counts as no sharper than the fit's ``peak``, so that closing in on an item gains nothing.
    """
    cluster, rng = clusterings(few)[0], np.random.default_rng(seed)
    seeds = []
    for size in _SEEDS:
        among = np.arange(len(densities)) < size
        parts = cluster(few.weights * among, _PARTS, rng)
        seeds += [among, *(among & (parts == j) for j in np.unique(parts[among]))]
    shares, thetas = np.array(seeds, np.float64), None
    for _ in range(_ITERATIONS):
        thetas, weights = few.estimates(shares, thetas), (shares @ few.weights / n).clip(1e-300)
        joint = np.log(weights)[:, None] + few.log_densities(thetas).clip(max=peak)
        mixed = np.logaddexp(joint, densities)
        shares = np.exp(joint - mixed)
    gains = (mixed - densities) @ few.weights - n * weights
    # One broad component over several groups gains the most in all, but less for each item.
    best = int(np.where(gains >= gains.max() / _PARTS, gains / weights, -math.inf).argmax())
    assert thetas is not None
    return float(gains[best]), min(float(weights[best]), 0.5), thetas[best]
