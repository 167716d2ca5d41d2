"""How well each component explains new items: at its theta, or averaged over its posterior."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from fmodel._engine import log_predictive
from fmodel.core import Family, Floats, S, Theta, X, bayesian
from fmodel.mixture._constants import CENTRING, RULED_OUT
from fmodel.mixture._observations._observations import Observations


def own_prior(model: Family[X, Theta, S], s: S) -> tuple[Family[X, Theta, S], float]:
    """The model with a prior that suits one component, and the component's cost under it.

    The calibrated prior expects the spread of all the data, which may be far wider than that of a
    component. So it is centred on the component, again and again, for as long as the evidence
    gains more than ``CENTRING`` charges.
    """
    price, paid = CENTRING * max(model.dof, 1), 0.0
    best = bayesian(model)
    evidence = best.log_evidence(s)
    while (further := (moved := best.centred_on(s)).log_evidence(s)) > evidence + price:
        best, evidence, paid = moved, further, paid + price
    assert isinstance(best, Family)
    return best, paid - evidence


def log_predictives(
    data: Observations[X, Theta, S], priors: Sequence[Family[X, Theta, S]], statistics: Sequence[S]
) -> Floats:
    """Each component's posterior predictive log-density of each item.

    The cells of a partial row, which the model itself would skip, are scored at the posterior mean.
    """

    def row(model: Family[X, Theta, S], s: S) -> Floats:
        found = log_predictive(model, s, data.items)
        if data.has_partial_rows:
            theta = bayesian(model).posterior_mean(s)
            found += data.log_densities([theta])[0] - model.lprs(theta, data.items)
        return found

    return np.array(list(map(row, priors, statistics)))


def lenient_log_densities(
    data: Observations[X, Theta, S], thetas: Sequence[Theta], weights: Floats
) -> Floats:
    """``log_densities``, except for an item that every component rules out.

    That one is judged by how many of its parts each component rules out, and then by the others.
    """
    found = data.log_densities(thetas)
    if (hopeless := (found[weights > 0] == -math.inf).all(axis=0)).any():
        terms = (term[:, hopeless].clip(RULED_OUT) for term in data.reader.terms(thetas))
        found[:, hopeless] = reduce(np.add, terms)
    return found
