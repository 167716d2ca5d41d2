"""The share of positives among everyone: an estimate, and an upper bound that needs no model."""

import math
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from fmodel.core import Bools, DataError, Floats, ParameterError
from fmodel.core._support import probability, proper_fraction
from fmodel.pu._intervals import Share, bound
from fmodel.pu._model import Settings
from fmodel.pu._posterior import Posterior, posterior
from fmodel.pu._rules import deciders, noted
from fmodel.pu._samples import Samples
from fmodel.pu._tuning import (
    AGREED,
    BOUND_LEVEL,
    CLEAR,
    DISPUTED,
    DOZEN_RULES,
    HALF_EFFORT,
    RATES,
    UNCLEAR,
)

_LEAST = 1e-9


@dataclass(frozen=True)
class Prior:
    """The share of positives among everyone, and a 95% upper bound on it.

    Where the data does not fix the share, ``lower`` is what is certain: the share that is marked,
    in one table, and otherwise 0. Without it, the estimate assumes that the surest group of rows
    holds no negatives.

    >>> print(Prior(0.25, 0.31))
    prior 0.25 (at most 0.31, with 95% confidence)
    """

    estimate: float
    upper: float
    notes: tuple[str, ...] = ()
    lower: float | None = None

    def __post_init__(self) -> None:
        if probability("estimate", self.estimate) > probability("upper", self.upper):
            raise DataError(f"the estimate {self.estimate} is above its upper bound {self.upper}")
        if self.lower is not None and probability("lower", self.lower) > self.estimate:
            raise DataError(f"the estimate {self.estimate} is below its lower bound {self.lower}")

    def __float__(self) -> float:
        return float(self.estimate)

    def __str__(self) -> str:
        bounds = f"at most {self.upper:.3g}, with 95% confidence"
        if self.lower is not None:
            bounds = f"plausibly {self.lower:.2g} to {self.upper:.2g}"
        return "\n".join([f"prior {self.estimate:.3g} ({bounds})", *noted(self.notes)])


def as_prior(prior: SupportsFloat) -> float:
    value = proper_fraction("prior", prior.estimate if isinstance(prior, Prior) else prior)
    if value < _LEAST:
        raise ParameterError(f"prior must be at least {_LEAST}, not {value}")
    return value


def prior_of(
    samples: Samples, searched: Samples, found: Posterior | None, settings: Settings
) -> tuple[Prior, float]:
    """The prior, and the factor that carries the posterior's probabilities to it.

    The lists take their surest positives to be sure. Where the classes visibly overlap, nothing
    supports that, so the range runs down to what is certain. ``searched`` is the part of the
    samples that the lists saw.
    """
    certain, half_a_row = samples.certain_share(), 0.5 / (samples.unlabeled + 1)
    unknown = Prior(max(_unrevealed(samples), certain), 1.0, lower=certain)
    if found is None:
        return unknown, 1.0
    unlabeled = found.probabilities[searched.marked :]
    mean = float(unlabeled.mean())
    if not found.differs:
        return unknown, min(unknown.estimate, 0.5) / mean
    least = max(certain, half_a_row)
    upper, own = max(_upper_bound(searched, settings), least + half_a_row), found.prior
    if searched.unlabeled < samples.unlabeled:  # correct for the luck of the thinning
        own *= _weight(found, samples) / _weight(found, searched)
    most = upper - half_a_row  # only a known prior equals its bound
    own = min(max(own, least), most)
    explained = float(unlabeled.var()) / (mean * (1 - mean) + _LEAST)
    overlap = float(np.interp(explained, [UNCLEAR, CLEAR], [1, 0]))
    estimate = min(max(_corrected(own, overlap, explained, _log_sd(found)), least), most)
    lower = certain if overlap or upper >= 1 else None
    return Prior(estimate, min(upper, 1.0), lower=lower), estimate / own


def _corrected(prior: float, overlap: float, explained: float, sd: float) -> float:
    """The lists' prior, less two errors that overlap brings. Both vanish as the lists agree.

    Lists that fit single positives cover too few unlabeled rows. That optimism is twice the
    variance of the fit, as in Akaike's criterion. And a surest group that is poorly measured is
    taken to be no purer than the negatives' side, whose mean probability is π·(1 − explained).
    """
    odds = prior / (1 - prior) * (1 + 2 * overlap * sd**2)
    unmeasured = overlap * float(np.interp(sd / (1 - prior), [AGREED, DISPUTED], [0, 1]))
    return odds / (1 + odds) / (1 + unmeasured * prior * (1 - explained))


def _log_sd(found: Posterior) -> float:
    """How far the lists disagree about the logarithm of the prior."""
    logs = np.log([draw.prior for draw in found.draws])
    return math.sqrt(found.weights @ (logs - found.weights @ logs) ** 2)


def _weight(found: Posterior, samples: Samples) -> float:
    """The share of positives among the unlabeled rows, by the best single list of rules."""
    best = found.last_lists[0]
    bodies = [tuple(map(found.catalogue.condition, literals)) for literals, _ in best.rules]
    rates = np.array(RATES)[[*(grade for _, grade in best.rules), best.otherwise]]
    return float(rates[deciders(bodies, samples.table)[samples.marked :]].mean())


def _unrevealed(samples: Samples) -> float:
    """A guess, for when no rule shows: the geometric middle of the priors that could hide so.

    A concept of weight π saves at most ln(1/π) nats a positive, and shows only if that pays for
    stating it. So many positives leave only priors near 1, and a few leave almost any.
    """
    return math.sqrt(max(math.exp(-DOZEN_RULES / samples.marked), 1 / (samples.unlabeled + 1)))


def _upper_bound(samples: Samples, settings: Settings) -> float:
    """For any set A, π ≤ u(A)/p(A). Each half of the rows chooses the other half's A."""
    if min(samples.marked, samples.unlabeled) < 2:
        return 1.0
    marked = samples.is_marked
    odd = np.concatenate(
        [settings.rng.permutation(n) % 2 == 1 for n in (marked.sum(), (~marked).sum())]
    )
    inside = np.ones(len(marked), np.bool_)
    for half in (odd, ~odd):
        if found := posterior(samples, half, settings, HALF_EFFORT):
            least = _purest(found.probabilities[half], marked[half])
            inside[~half] = found.probabilities[~half] >= least
    p, u = Share.of(inside[marked]), Share.of(inside[~marked])
    return bound(lambda u, p: u / p, u, p, BOUND_LEVEL)


def _purest(probabilities: Floats, marked: Bools) -> float:
    """The level of chance above which u/p has the least upper bound."""
    levels = np.linspace(0.05, 0.95, 19) * np.quantile(probabilities[marked], 0.9)
    above = probabilities[:, None] >= levels
    a, b = above[marked].sum(axis=0) + 0.5, above[~marked].sum(axis=0) + 0.5
    variance = 1 / a + 1 / b - 1 / (marked.sum() + 0.5) - 1 / ((~marked).sum() + 0.5)
    return float(levels[np.argmin(np.log(b / a) + 2 * np.sqrt(np.maximum(variance, 0)))])
