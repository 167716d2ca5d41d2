"""Priors that suit the parts that a learner has found, and the predictions that they give."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fmodel._engine._predictive import after_each
from fmodel.core import (
    Batch,
    Bayesian,
    CapabilityError,
    Conjugate,
    Estimable,
    Floats,
    Hierarchical,
    S,
    Theta,
    X,
    bayesian,
    composite,
    describe,
)

M = TypeVar("M")
Scorer: TypeAlias = Callable[[Batch[Any]], Floats]

MOST_ITEMS = 2.0**26
"""With more items than this a posterior hardly changes, and doubles lose a difference of evidences.
So a heavier part counts as this many."""
_CENTRING = 1.0
"""The nats per parameter that it costs to centre a prior on a part. That uses the data twice, and
this charge makes a prior of about 7 items as demanding as BIC's, which is worth one item."""


def with_prior(model: M, s: object) -> M:
    """The model whose prior is exactly the imaginary items that ``s`` summarises.

    Two ones and five zeros make a Beta(2, 5). Calibration and learners leave this prior alone.

    >>> from fmodel.models import Poisson
    >>> model = with_prior(Poisson(), Poisson().ss([3, 4]))  # a gamma of shape 7 and rate 2
    >>> model.posterior_mean(model.ss([10, 3]))
    5.0
    """
    if not isinstance(model, Conjugate):
        raise CapabilityError(
            f"{type(model).__name__} has no with_prior(s), so its prior cannot be stated; add that "
            "method, or build the model with exponential_family"
        )
    return model.with_prior(s)


def fit_prior(model: M, statistics: Sequence[Any]) -> M:
    """The calibrated model, with one prior that is fitted to all these parts (empirical Bayes).

    A model that is not ``Hierarchical``, or whose prior was stated, stays as it is.

    >>> from fmodel.models import Gaussian
    >>> parts = [[x - 1, x, x + 1] for x in range(0, 1000, 20)]
    >>> model = Gaussian().calibrated(sum(parts, []))
    >>> fitted = fit_prior(model, [model.ss(part) for part in parts])
    >>> [round(own.posterior_mean(own.ss([500])).sd) for own in (model, fitted)]
    [272, 1]
    """
    fits = isinstance(model, Bayesian)
    return model.fit_prior(statistics) if fits and isinstance(model, Hierarchical) else model


def own_prior(model: Estimable[X, Theta, S], s: S) -> tuple[Estimable[X, Theta, S], float]:
    """The model with a prior that suits one part, and the part's cost under it.

    This serves where no prior was fitted. A calibrated prior expects the spread of all the data,
    so it is centred on the part again and again, for as long as that pays.
    """
    price, paid = _CENTRING * max(model.dof, 1), 0.0
    best = bayesian(model)
    evidence = best.log_evidence(s)
    while (further := (moved := best.centred_on(s)).log_evidence(s)) > evidence + price:
        best, evidence, paid = moved, further, paid + price
    assert isinstance(best, Estimable)
    return best, paid - evidence


def priors_of(
    model: Estimable[X, Theta, S], statistics: Sequence[S]
) -> list[Estimable[X, Theta, S]]:
    """The model for each part. They share a fitted or a stated prior, which centring leaves."""
    centred: object = bayesian(model).centred_on(statistics[0])
    return [model if centred == model else own_prior(model, s)[0] for s in statistics]


def log_predictives(models: Sequence[Any], statistics: Sequence[Any]) -> Scorer:
    """The function from items to their predictive log-densities, with a row for each part."""
    model = models[0]
    if any(own is not model for own in models):
        rows = [log_predictives([own], [s]) for own, s in zip(models, statistics, strict=True)]
        return lambda xs: np.concatenate([row(xs) for row in rows])
    if (whole := composite(model)) is None:
        own = describe(model).log_predictives
        return own(statistics) if own else partial(after_each, model, statistics)
    columns = zip(whole.parts, zip(*map(whole.split_ss, statistics), strict=True), strict=True)
    scorers = [log_predictives([part] * len(own), own) for part, own in columns]

    def summed(xs: Batch[Any]) -> Floats:
        total = np.zeros((len(statistics), len(xs)))
        for scorer, share in zip(scorers, whole.shares(xs), strict=True):
            total[:, share.where] += share.read_by(scorer)
        return total

    return summed
