"""What a model expects of the next item: at a theta, or averaged over a posterior."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from numbers import Real
from typing import Any, cast, overload

import numpy as np
from numpy.typing import NDArray

from fmodel._engine._distribution import Law, Predictive, chosen, of_scipy
from fmodel._engine._float_form import EVIDENCE, FloatForm
from fmodel._engine._path import float_form
from fmodel._engine._quadrature import Density, of_density, of_points
from fmodel._engine._states import costs_of, item_states, merged
from fmodel.core import (
    Batch,
    Bayesian,
    CapabilityError,
    Estimable,
    Floats,
    Ints,
    ItemError,
    Iterative,
    ModelType,
    S,
    Sampleable,
    Theta,
    X,
    bayesian,
    columns_in,
    describe,
    in_order,
    lprs_of,
    means_of,
    posterior_estimate,
    probabilities_of,
    require_capability,
    sample,
    width_of,
)
from fmodel.core._batches import Items, RealRow, as_items, object_column, real_rows

_CELLS = 2**18  # of the states that are held at a time


def log_predictive(model: ModelType[X, Theta, S], s: S, xs: Batch[X]) -> Floats:
    """``after_each`` of one statistic."""
    return np.asarray(after_each(model, [s], xs)[0])


def after_each(model: ModelType[X, Theta, S], statistics: Sequence[S], xs: Batch[X]) -> Floats:
    """``log_evidence(add_ss(s, [x])) - log_evidence(s)``, with a row for each statistic.

    That would cost an ``Iterative`` model a fit for each item, so it gives ``lprs`` at its
    posterior mean, which is the leading term of Laplace's approximation.
    """
    if isinstance(model, Iterative):
        thetas = map(bayesian(model).posterior_mean, statistics)
        return np.array([lprs_of(model, theta, xs) for theta in thetas])
    items, found, start, step = as_items(xs), np.empty((len(statistics), len(xs))), 0, 256
    while start < len(items):
        some, places = items[start : start + step], slice(start, start + step)
        try:
            form = float_form(model, some)
            if form is not None and form.has(EVIDENCE) and form.resumable:
                _write_gains(form, statistics, found[:, places])
            else:
                found[:, places] = [_gains(model, s, some) for s in statistics]
        except ItemError as error:
            raise error.at(start + error.index) from None
        start, step = start + step, step if form is None else max(_CELLS // form.width, 1)
    return found


def _gains(model: ModelType[X, Theta, S], s: S, xs: Items[X]) -> Floats:
    model.ss(xs)  # so that a bad item is named by its place
    log_evidence = bayesian(model).log_evidence
    after = [log_evidence(model.add_ss(s, xs[i : i + 1])) for i in range(len(xs))]
    return np.subtract(after, log_evidence(s))


def _write_gains(form: FloatForm[Theta, S], statistics: Sequence[S], found: Floats) -> None:
    """``_gains`` from states, where few items meet many statistics at a time."""
    singles = item_states(form)[:, None]
    step = max(_CELLS // singles.size, 1)
    for start in range(0, len(statistics), step):
        before = np.column_stack(list(map(form.state, statistics[start : start + step])))
        after = merged(form, before[..., None], singles).reshape(form.width, -1)
        costs = costs_of(form, after, EVIDENCE).reshape(-1, len(form))
        found[start : start + step] = costs_of(form, before, EVIDENCE)[:, None] - costs
    found += form.log_bases()


@overload
def predictive(model: ModelType[X, Theta, S], s: S) -> Predictive[float]: ...
@overload
def predictive(
    model: ModelType[X, Theta, S], s: S, features: Batch[RealRow]
) -> Predictive[Floats]: ...
def predictive(
    model: ModelType[Any, Theta, S], s: S, features: Batch[RealRow] | None = None
) -> Predictive[Any]:
    """The distribution of the next item, given those that ``s`` summarises.

    It is averaged over the posterior, so its density is a difference of evidences. A model with no
    prior yet takes it from ``s``, and one that is not ``Bayesian`` predicts at its mle. For a
    regression, pass rows of ``features`` to get the distribution of each one's response.

    >>> from fmodel.models import Bernoulli
    >>> round(predictive(Bernoulli(), Bernoulli().ss([1, 1, 1, 0] * 100)).mean, 2)
    0.75
    """
    model = _with_some_prior(model, s)
    if features is not None:
        return Predictive(_of_responses(model, s, features))
    law = law_after(model, s)
    if isinstance(model, Iterative) and isinstance(model, Bayesian):
        law = law._replace(lprs=lambda rows, xs: _gains(model, s, xs))
    return Predictive(law, _single=True)


def _with_some_prior(model: ModelType[X, Theta, S], s: S) -> ModelType[X, Theta, S]:
    with suppress(CapabilityError):
        if isinstance(model, Bayesian):
            model.log_evidence(s)
        return model
    return cast("ModelType[X, Theta, S]", bayesian(model).centred_on(s))


def _of_responses(model: ModelType[X, Theta, S], s: S, features: Batch[RealRow]) -> Law:
    if (response := describe(model).response) is None or not (width := width_of(model)):
        raise CapabilityError(
            f"{model!r} takes no features; if it is a regression, describe its response="
        )
    table = real_rows(in_order(features, columns_in(s, model)[:-1]), width - 1)
    return of_scipy(response(s, table))


def law_after(model: ModelType[X, Theta, S], s: S) -> Law:
    """The posterior predictive law of one item."""
    if not isinstance(model, Bayesian):
        require_capability(model, Estimable, "predictive")
        assert isinstance(model, Estimable)
        return law_at(model, [model.mle(s)])
    theta, said = posterior_estimate(cast("Estimable[X, Theta, S]", model), s), describe(model)
    if isinstance(model, Iterative):
        return law_at(model, [theta])
    lprs = partial(log_predictive, model, s)
    law = (
        _unaided(model, theta, lprs) if said.predictive is None else of_scipy(said.predictive([s]))
    )
    return law._replace(lprs=lambda rows, xs: lprs(xs))


def law_at(model: ModelType[X, Theta, S], thetas: Sequence[Theta]) -> Law:
    """The law of an item under each theta."""
    distribution = describe(model).distribution
    if distribution is not None and not width_of(model):
        return of_scipy(distribution(thetas))
    laws = [_unaided(model, t) for t in thetas]
    law = chosen(laws, np.arange(len(laws)))
    # The distribution of a row is that of its one random number, such as a censored lifetime.
    return law if distribution is None else of_scipy(distribution(thetas))._replace(lprs=law.lprs)


def _unaided(model: ModelType[X, Theta, S], theta: Theta, averaged: Density | None = None) -> Law:
    """The law at theta, from its density. Theta is only a guide to an ``averaged`` density."""
    said, at_theta = describe(model), partial(lprs_of, model, theta)
    lprs = averaged or at_theta

    def chances() -> Floats:
        return np.asarray(probabilities_of(model, [theta])[0])

    @cache
    def ordered() -> Law:
        if all(isinstance(label, Real) for label in said.labels) and said.labels:
            order = (values := np.array(said.labels, np.float64)).argsort()
            return of_points(lprs, values[order], chances()[order])
        if said.derived and not said.labels:
            raise CapabilityError(
                f"{model} has the likelihood of a function of its item, and so no distribution of "
                "the item itself; use transformed(...), or apply the function to the data"
            )
        if said.labels or width_of(model) or said.support == "angles":
            items = "rows" if width_of(model) else said.support
            raise CapabilityError(
                f"the items of {model} are {items}, which have no order and so no cdf, quantile "
                "or sd; use lprs, or a model of one number"
            )
        landmarks = list(said.numbers(theta).values())
        return of_density(lprs, at_theta, said.support, landmarks, said.atoms)

    def draw(rows: Ints, rng: np.random.Generator) -> NDArray[Any]:
        if said.labels:
            return rng.choice(object_column(said.labels), len(rows), p=(p := chances()) / p.sum())
        if averaged is None and isinstance(model, Sampleable):
            draws = as_items(sample(model, theta, len(rows), rng))
            return draws if isinstance(draws, np.ndarray) else object_column(draws)
        return ordered().draw(rows, rng)

    def mean(rows: Ints) -> Floats:
        return means_of(model, [theta])[rows] if width_of(model) else ordered().mean(rows)

    return Law(
        1,
        lambda rows, xs: lprs(xs),
        lambda rows, xs: ordered().cdf(rows, xs),
        lambda rows, qs: ordered().quantile(rows, qs),
        draw,
        mean,
        lambda rows: ordered().variance(rows),
    )
