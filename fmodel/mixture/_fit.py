"""Mixtures of data that is in memory."""

from dataclasses import replace
from functools import partial

import numpy as np
from returns.result import Result

from fmodel._engine import Quadratic, fit_prior, quadratic, worth_compiling
from fmodel.core import (
    Batch,
    Bic,
    Criterion,
    DataError,
    Estimator,
    Family,
    Floats,
    FmodelError,
    Ints,
    Names,
    Progress,
    Real,
    S,
    Theta,
    X,
    fallible,
    require_aligned,
    require_capability,
    width_of,
)
from fmodel.core._batches import Items, as_weights, take
from fmodel.core._support import probability
from fmodel.mixture._components import items_of
from fmodel.mixture._em import Em, placing_errors, run_em
from fmodel.mixture._fitted import Data, Earlier, EarlierS, FamilyFor, Given, as_fitted
from fmodel.mixture._learn import Learner, Options, RunEm, require_items
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._search import Search
from fmodel.mixture._starts import rare_group
from fmodel.mixture._ties import ranks

_USUAL_SIZE, _USUAL_ITERATIONS = 4, 30
"""The components that are assumed before the criterion has chosen, and the length of a last run."""
_ITEMS_PER_PARAMETER = 5
"""The sample that is searched grows to this size, so that it can support every component."""
_SECONDS_PER_CELL = 8e-9
"""What NumPy takes in one iteration for one item, component and dimension."""


def fit_mixture(
    data: Data[Given],
    family: FamilyFor[Given, X, Theta, S],
    *,
    n_components: int | None = None,
    criterion: Criterion = Bic(),
    estimator: Estimator[Theta, S] | None = None,
    weights: Batch[Real] | None = None,
    start: Mixture[Earlier, Theta, EarlierS] | None = None,
    max_iter: int = 1000,
    tol: float = 1e-7,
    max_components: int = 20,
    restarts: int = 10,
    sample_size: int = 5000,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result[Mixture[X, Theta, S], FmodelError]:
    """A mixture of any family, fitted by EM.

    Args:
        data: The items.
        family: The model type of each component.
        n_components: How many components to fit. By default the criterion chooses.
        criterion: ``Bic()``, ``Mml()``, ``Evidence()``, ``Penalty(nats)`` or one of your own.
        estimator: The M-step, from a component's weighted statistic to its theta. By default it is
            the family's ``mle``.
        weights: How often each item counts. Whole numbers give the fit to the repeated items.
            Small ones, such as shares that sum to 1, are scaled up to the effective sample size.
        start: An earlier mixture to go on from, in place of the search for a start.
        max_iter: The most iterations of EM from the start.
        tol: EM has converged when an iteration gains less than this many nats per item. At 0
            it runs exactly ``max_iter`` iterations.
        max_components: The most components that the criterion may choose.
        restarts: How many random starts the search tries for each number of components.
        sample_size: Of more items than this, the search looks at a random sample.
        seed: Fixes the sample and the starts.
        progress: Told of each number of components that is searched, and then of each iteration.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> mixture = run(fit_mixture([0, 1, 2, 1, 1, 1, 30, 34], Poisson()))
    >>> mixture.weights.round(2), [round(rate, 2) for rate in mixture.components]
    (array([0.75, 0.25]), [1.0, 32.0])
    """

    @fallible
    def fitted() -> Mixture[X, Theta, S]:
        require_capability(family, Family, "fit_mixture")
        effort = criterion, estimator, max_iter, tol, restarts, sample_size, seed, progress
        options = Options(Mixture, *effort, n_components, max_components, start)
        return _fit(data, weights, family, options, None)

    return fitted()


def fit_mixture_kd(
    data: Data[Given],
    family: FamilyFor[Given, X, Theta, S],
    *,
    n_components: int | None = None,
    criterion: Criterion = Bic(),
    estimator: Estimator[Theta, S] | None = None,
    start: Mixture[Earlier, Theta, EarlierS] | None = None,
    max_iter: int = 1000,
    tol: float = 1e-7,
    box_tol: float = 0.05,
    max_components: int = 20,
    restarts: int = 10,
    sample_size: int = 5000,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result[Mixture[X, Theta, S], FmodelError]:
    """``fit_mixture`` over a kd-tree of statistics, for many points in few dimensions.

    The family must be ``Quadratic``, as the Gaussian families and their products are. A node is
    taken whole when no responsibility can vary by ``box_tol`` within its box. At 0 none is, and
    the result is that of ``fit_mixture``. The ``log_likelihood`` is exact at any tolerance.

    >>> from fmodel import run
    >>> from fmodel.models import Gaussian
    >>> xs = np.random.default_rng(0).normal([0, 5], 1, (50_000, 2)).ravel()
    >>> mixture = run(fit_mixture_kd(xs, Gaussian(), n_components=2))
    >>> sorted(round(abs(theta.mean), 1) for theta in mixture.components)
    [0.0, 5.0]
    """

    @fallible
    def fitted() -> Mixture[X, Theta, S]:
        require_capability(family, Family, "fit_mixture_kd")
        effort = criterion, estimator, max_iter, tol, restarts, sample_size, seed, progress
        options = Options(Mixture, *effort, n_components, max_components, start)
        return _fit(data, None, family, options, probability("box_tol", box_tol))

    return fitted()


def _fit(
    data: Batch[object],
    given: Batch[Real] | None,
    family: Family[X, Theta, S],
    options: Options[Theta, S],
    box_tol: float | None,
) -> Mixture[X, Theta, S]:
    require_aligned(data=data, weights=given)
    items, columns = items_of(data, family, options.columns)
    weights = np.ones(len(items)) if given is None else _as_counts(as_weights(given, len(items)))
    require_items(read := Em(family, items, weights, once=True))
    for reader in [] if box_tol is None else [*read.factors, read.reader]:
        quadratic(reader.model)
    with placing_errors(family, items):
        kept = read if read.weights.all() else read.some(np.flatnonzero(read.weights))
        em = replace(kept, model=kept.calibrated(kept.weights), estimator=options.estimator)
        return mixture_by(_learner(em, options, box_tol), columns, round(weights.sum() - read.n))


def _learner(
    em: Em[X, Theta, S], options: Options[Theta, S], box_tol: float | None
) -> Learner[X, Theta, S]:
    """The search, and the last run by the quickest means that suits the family and the size."""
    search, sampled = search_of(em, options)
    if not sampled and box_tol is None and 2 * len(search.em.items) <= len(em.items):
        em = search.em
    run: RunEm[Theta, S] = partial(run_em, replace(em, once=False).step)
    if box_tol is not None or _worth_compiling(em.model, len(em.items), options):
        from fmodel.mixture._kd_tree import run_over_tree
        from fmodel.mixture._points import points_of

        if points := points_of(em):
            run = partial(run_em, points.step)
        if points and box_tol is not None:
            run = partial(run_over_tree, points, box_tol)
    return Learner(em.model, run, search, sampled, options, partial(rare_group, em, options.seed))


def search_of(em: Em[X, Theta, S], options: Options[Theta, S]) -> tuple[Search[X, Theta, S], bool]:
    """The search, and whether it sees only a sample.

    Its items are distinct, and in the order of their values, so the order of the data changes no
    start. A sample is taken at even steps through that order.
    """
    size, k = items_to_search(options, em.model.dof), options.size or 1

    def among(places: Ints, counts: Floats) -> Search[X, Theta, S]:
        some = Em(em.model, take(em.items, places), counts, options.estimator)
        return Search(some, options.restarts, options.seed, places)

    if options.start is not None and len(em.items) > size:  # a few items serve to judge its ties
        some = np.linspace(0, len(em.items) - 1, size).astype(np.int64)
        firsts, totals = _tallied(take(em.items, some), em.weights[some])
        if len(firsts) >= k:
            return among(some[firsts], totals), True
    firsts, totals = _tallied(em.items, em.weights)
    if len(firsts) < k:
        raise DataError(
            f"{k} components need at least {k} distinct items, but the data has only "
            f"{len(firsts)}; ask for fewer components, or let the criterion choose"
        )
    if len(firsts) <= size:
        return among(firsts, totals), False
    steps = (np.arange(size) + np.random.default_rng(options.seed).random()) * totals.sum() / size
    drawn = totals.cumsum()[:-1].searchsorted(steps, side="right")
    kept, counts = np.unique(drawn, return_counts=True)
    if len(kept) < k:
        kept, counts = np.unique(np.append(drawn, range(k)), return_counts=True)
    return among(firsts[kept], counts.astype(np.float64)), True


def _tallied(items: Items[object], weights: Floats) -> tuple[Ints, Floats]:
    """For each distinct value in order, where it first appears and its total weight."""
    places = ranks(items)
    totals = np.bincount(places, weights).astype(np.float64)
    firsts = np.full(len(totals), len(places))
    np.minimum.at(firsts, places, np.arange(len(places)))
    return firsts, totals


def mixture_by(learner: Learner[X, Theta, S], columns: Names, skipped: int) -> Mixture[X, Theta, S]:
    run, costs, collapsed = learner.fit()
    statistics = tuple(run.update.statistics())
    return Mixture(
        as_fitted(fit_prior(learner.model, statistics)),
        run.end.weights,
        tuple(run.end.components),
        run.update.log_likelihood,
        round(run.update.n),
        len(run.history) - 1,
        run.converged,
        run.history,
        costs,
        collapsed,
        columns,
        statistics,
        skipped,
    )


def items_to_search(options: Options[Theta, S], dof: int) -> int:
    needed = _ITEMS_PER_PARAMETER * (dof + 1) * (options.size or _USUAL_SIZE)
    return max(options.sample_size, needed)


def _as_counts(weights: Floats) -> Floats:
    """The weights, scaled up if they sum to less than Kish's effective number of items."""
    if not 0 < (top := weights.max(initial=0)) <= len(weights):
        return weights
    own: Floats = weights / top
    return own * scale if (scale := own.sum() / (own @ own)) > top else weights


def _worth_compiling(model: Family[X, Theta, S], n: int, options: Options[Theta, S]) -> bool:
    """An estimator is given the exact statistic, which the kernels do not make."""
    if options.estimator is not None or not isinstance(model, Quadratic):
        return False
    passes = (min(options.max_iter, _USUAL_ITERATIONS) + 1) * (options.size or _USUAL_SIZE)
    return worth_compiling(passes * n * ((width_of(model) or 1) + 2) * _SECONDS_PER_CELL)
