"""Mixtures of data that is in memory."""

from functools import partial

import numpy as np
from returns.result import Result

from fmodel._engine import Quadratic, quadratic, worth_compiling
from fmodel.core import (
    Batch,
    Bic,
    Criterion,
    Estimator,
    Family,
    Floats,
    FmodelError,
    Progress,
    Real,
    S,
    Theta,
    X,
    bound,
    fallible,
    prepared,
    require_aligned,
    require_capability,
)
from fmodel.core._batches import Items, as_weights, take
from fmodel.core._support import probability
from fmodel.mixture._constants import SECONDS_PER_CELL, USUAL_ITERATIONS, USUAL_SIZE
from fmodel.mixture._em import MixtureEm, run_em
from fmodel.mixture._learn import Earlier, EarlierS, Learner, Options, RunEm, require_room
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._observations import (
    calibrated_on,
    first_distinct,
    observe,
    placing_errors,
    tallied,
)
from fmodel.mixture._quadratic import CompiledEm, dimension_of, points_of, run_over_tree
from fmodel.mixture._search import StartSearch


def fit_mixture(
    data: Batch[X],
    family: Family[X, Theta, S],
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
        effort = max_iter, tol, max_components, restarts, sample_size, seed, progress
        options = Options(n_components, criterion, estimator, start, *effort)
        return _fit(data, weights, family, options, None)

    return fitted()


def fit_mixture_kd(
    data: Batch[X],
    family: Family[X, Theta, S],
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
        effort = max_iter, tol, max_components, restarts, sample_size, seed, progress
        options = Options(n_components, criterion, estimator, start, *effort)
        return _fit(data, None, family, options, probability("box_tol", box_tol))

    return fitted()


def _fit(
    data: Batch[X],
    given: Batch[Real] | None,
    family: Family[X, Theta, S],
    options: Options[Theta, S],
    box_tol: float | None,
) -> Mixture[X, Theta, S]:
    require_aligned(data=data, weights=given)
    table, columns = bound(data, family, options.columns)
    items = prepared(family, table)
    weights = None if given is None else as_weights(given, len(items))
    read = observe(family, items, weights, once=True)
    if box_tol is not None:
        for part in (*(leaf.model for leaf in read.reader.leaves), family):
            quadratic(part)
    skipped = len(items) - read.n if weights is None else float(weights.sum()) - read.n
    with placing_errors(family, items):
        if not read.weights.all():
            kept = np.flatnonzero(read.weights)
            items, weights = take(items, kept), None if weights is None else weights[kept]
        learner = _learner(items, weights, family, options, box_tol)
        read.warn_of_lost_cells()
        return learner.fit(columns, round(skipped))


def _learner(
    items: Items[X],
    weights: Floats | None,
    family: Family[X, Theta, S],
    options: Options[Theta, S],
    box_tol: float | None,
) -> Learner[X, Theta, S]:
    """The search and the last run, each by the quickest means that suits the family and size."""
    model = calibrated_on(family, items, weights)
    distinct = first_distinct(items, options.size or 1)
    require_room(options.size, len(distinct))
    sample, counts, sampled = _sample(items, weights, distinct, options, model.dof)

    compiles = box_tol is not None or _worth_compiling(model, items, len(sample), options)
    points = points_of(model, items, weights, options.estimator) if compiles else None
    run: RunEm[Theta, S]
    if points is None:
        run = partial(run_em, MixtureEm(observe(model, items, weights, options.estimator)).step)
    elif box_tol is None:
        run = partial(run_em, points.step)
    else:
        run = partial(run_over_tree, points, box_tol)
    search = None
    if options.start is None or not sampled:
        em = MixtureEm(observe(model, *(tally := tallied(sample, counts)), options.estimator))
        if points is not None and (few := points_of(model, *tally, options.estimator)) is not None:
            em = CompiledEm(em.data, few)
        search = StartSearch(family, em, options.restarts, options.seed)
    return Learner(model, run, search, sampled, options)


def _worth_compiling(
    model: Family[X, Theta, S], items: Items[X], searched: int, options: Options[Theta, S]
) -> bool:
    """An estimator is given the exact statistic, which the kernels do not make."""
    if options.estimator is not None or not isinstance(model, Quadratic):
        return False
    last_run, search = USUAL_ITERATIONS
    passes = (min(options.max_iter, last_run) + 1) * len(items)
    passes += 0 if options.start else search * searched
    cells = passes * (options.size or USUAL_SIZE) * (dimension_of(items) + 2)
    return worth_compiling(cells * SECONDS_PER_CELL)


def _sample(
    items: Items[X], weights: Floats | None, kept: list[int], options: Options[Theta, S], dof: int
) -> tuple[Items[X], Floats, bool]:
    """The items to search and their weights, and whether they differ from the data.

    Whole-number weights are sampled as the repeated items would be. Others are scaled to count
    each item at least once on average, so that their units change no start.
    """
    size, rng = options.items_to_search(dof), np.random.default_rng(options.seed)
    own = np.ones(len(items)) if weights is None else weights
    whole = weights is None or (not (own % 1).any() and own.sum() < 2**53)
    ends = np.arange(1, len(items) + 1) if weights is None or not whole else own.cumsum()
    if ends[-1] <= size:
        return items, own / min(own.mean(), 1), bool(own.mean() < 1)
    drawn = np.union1d(rng.choice(int(ends[-1]), size, replace=False), np.append(0, ends)[kept])
    rows = ends.searchsorted(drawn, side="right")
    return take(items, rows), np.ones(len(rows)) if whole else own[rows] / own[rows].mean(), True
