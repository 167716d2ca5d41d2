"""Finding the few items that lie so far out that they would take over a state, or blur one."""

import math

import numpy as np

from fmodel.core import Floats, Ints, S, Theta, X
from fmodel.mixture._observations import Observations

_MOST = (5, 0.04)
"""More items than this number, or this share, are a regime of their own."""
_OUTLYING = 32.0
"""The nats by which an outlier is less likely than any other item. It is 8 standard deviations,
which the tails of real returns seldom reach beyond the next largest."""
_TRACE = 1e-30


def outliers_of(data: Observations[X, Theta, S], shares: Floats) -> Ints:
    """The least likely items, if they are far less likely than all others once left out of the fit.

    A state that holds only a few items is no judge of them. An item that is ruled out is a rare
    label or count, and no outlier; unless it is so far out that a trace of it spoils the fit.
    """
    most = int(min(_MOST[0], _MOST[1] * data.n))
    shares = shares[shares @ data.weights > most + 0.5]
    if not most or not len(shares):
        return np.empty(0, np.int64)

    def best_densities(own: Floats) -> Floats:
        densities = data.log_densities(data.estimates(own)).max(axis=0)
        return np.where(data.weights > 0, densities, math.inf)

    suspects = np.argpartition(best_densities(shares), most)[:most]
    shares[:, suspects] = _TRACE
    with_trace = np.delete(best_densities(shares), suspects).min()
    shares[:, suspects] = 0.0
    densities = best_densities(shares)
    own, least = densities[suspects], np.delete(densities, suspects).min()
    overflowed = with_trace < least - _OUTLYING / 2
    return np.sort(suspects[(own < least - _OUTLYING) & ((own > -math.inf) | overflowed)])
