"""The share of positives among everyone: an estimate, and an upper bound that needs no model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from fmodel.core import Bools, Floats, ParameterError
from fmodel.core._support import proper_fraction
from fmodel.pu._model import RATES, Settings
from fmodel.pu._posterior import HALF_EFFORT, Posterior, posterior
from fmodel.pu._rules import Prior, deciders
from fmodel.pu._samples import Samples

CLEAR, UNCLEAR = 0.65, 0.35  # shares of the class's variance explained; clean concepts pass 0.65
AGREED, DISPUTED = 0.15, 0.3  # the sd of its log odds among the lists
DOZEN_RULES = 100.0  # nats to state them, which a concept must save before it shows
BOUND_LEVEL = 0.96  # over 95%, as the two halves that choose and count are not independent

_LEAST = 1e-9


def as_prior(prior: SupportsFloat) -> float:
    value = proper_fraction("prior", prior.estimate if isinstance(prior, Prior) else prior)
    if value < _LEAST:
        raise ParameterError(f"prior must be at least {_LEAST}, not {value}")
    return value


def prior_of(samples: Samples, found: Posterior, settings: Settings) -> tuple[Prior, float]:
    """The prior, and the factor that carries the posterior's probabilities to it.

    The lists take their surest positives to be sure. Where the classes visibly overlap, nothing
    supports that, so the range runs down to what is certain.
    """
    certain, half_a_row = samples.certain_share(), 0.5 / (samples.unlabeled + 1)
    unknown = Prior(max(_unrevealed(samples), certain), 1.0, lower=certain)
    searched = found.samples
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
    sd = float(np.log([draw.prior for draw in found.draws]).std())
    estimate = min(max(_corrected(own, overlap, explained, sd), least), most)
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


def _weight(found: Posterior, samples: Samples) -> float:
    """The share of positives among the unlabeled rows, by the best single list of rules."""
    best = found.last_lists[0].map(found.catalogue.condition)
    owners = deciders(best.bodies, samples.table)[samples.marked :]
    return float(RATES[best.grades][owners].mean())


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
    inside = np.empty(len(marked), np.bool_)
    for half in (odd, ~odd):
        probabilities = posterior(samples, half, settings, HALF_EFFORT).probabilities
        inside[~half] = probabilities[~half] >= _purest(probabilities[half], marked[half])
    p, u = Proportion.of(inside[marked]), Proportion.of(inside[~marked])
    return confidence_bound(lambda u, p: u / p, u, p, BOUND_LEVEL)


def _purest(probabilities: Floats, marked: Bools) -> float:
    """The level of chance above which u/p has the least upper bound."""
    levels = np.linspace(0.05, 0.95, 19) * np.quantile(probabilities[marked], 0.9)
    above = probabilities[:, None] >= levels
    a, b = above[marked].sum(axis=0) + 0.5, above[~marked].sum(axis=0) + 0.5
    variance = 1 / a + 1 / b - 1 / (marked.sum() + 0.5) - 1 / ((~marked).sum() + 0.5)
    return float(levels[np.argmin(np.log(b / a) + 2 * np.sqrt(np.maximum(variance, 0)))])


@dataclass(frozen=True)
class Proportion:
    """How many rows of a sample lie in a set: p of the positives, or u of the unlabeled."""

    hits: int
    size: int

    @staticmethod
    def of(flags: Bools) -> "Proportion":
        return Proportion(int(flags.sum()), len(flags))

    @property
    def value(self) -> float:
        return self.hits / self.size

    def plausible(self, points: int, *, high: bool) -> Floats:
        """Equally likely values of the share, for an upper bound or for a lower one."""
        from scipy.special import betaincinv

        a, b = self.hits + high, self.size - self.hits + (not high)
        if min(a, b) == 0:
            return np.full(points, float(high))
        return np.asarray(betaincinv(a, b, (np.arange(points) + 0.5) / points))


def confidence_bound(
    f: Callable[[Floats, Floats], Floats],
    p: Proportion,
    u: Proportion,
    quantile: float,
    points: int = 400,
) -> float:
    """A bound, within [0, 1], on an ``f(p, u)`` that rises with p and falls with u.

    It is a quantile of f's values, with each share drawn from the less favourable of Clopper and
    Pearson's two beta distributions.
    """
    high = quantile > 0.5
    with np.errstate(divide="ignore", invalid="ignore"):
        values = f(p.plausible(points, high=high)[:, None], u.plausible(points, high=not high))
    return float(np.quantile(np.nan_to_num(values, nan=high).clip(0, 1), quantile))
