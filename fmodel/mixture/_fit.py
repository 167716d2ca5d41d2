"""Mixtures of data that is in memory."""

from collections.abc import Callable
from functools import partial

import numpy as np
from returns.result import Result

from fmodel.core import (
    Batch,
    Bic,
    Criterion,
    Family,
    FmodelError,
    Progress,
    S,
    Theta,
    X,
    calibrate,
    fallible,
    present,
    require_capability,
)
from fmodel.core._batches import Items, take
from fmodel.core._support import probability
from fmodel.mixture._bells import bell_step, cloud_of, some_bell
from fmodel.mixture._collapse import value_numbers
from fmodel.mixture._columns import in_order, names_of
from fmodel.mixture._em import EStep
from fmodel.mixture._kd import kd_step
from fmodel.mixture._learn import Earlier, EarlierS, Learner, Options, Whole, require_room
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._search import Search
from fmodel.mixture._views import step_of


def fit_mixture(
    data: Batch[X],
    family: Family[X, Theta, S],
    *,
    n_components: int | None = None,
    criterion: Criterion = Bic(),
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
        criterion: ``Bic()``, ``Mml()`` or ``Penalty(nats)``.
        start: An earlier mixture to go on from, in place of the search for a start.
        max_iter: The most iterations of EM from the start.
        tol: EM has converged when an iteration gains less than this many nats an item. At 0 it
            runs exactly ``max_iter`` iterations.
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
        return _fit(data, family, Options(n_components, criterion, start, *effort), _every_item)

    return fitted()


def fit_mixture_kd(
    data: Batch[X],
    family: Family[X, Theta, S],
    *,
    n_components: int | None = None,
    criterion: Criterion = Bic(),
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
        boxes = partial(_in_boxes, probability("box_tol", box_tol))
        return _fit(data, family, Options(n_components, criterion, start, *effort), boxes)

    return fitted()


def _every_item(model: Family[X, Theta, S], items: Items[X]) -> Whole[Theta, S]:
    step = step_of(model, items)
    return Whole(lambda: step, lambda at: EStep(model, at).ss(items))


def _in_boxes(box_tol: float, model: Family[X, Theta, S], items: Items[X]) -> Whole[Theta, S]:
    some_bell(model, items)
    cloud = cloud_of(model, items)
    if cloud is None:
        return _every_item(model, items)
    new_step = partial(kd_step, cloud, box_tol)
    return Whole(new_step, lambda at: EStep(model, at).ss(items), bell_step(cloud))


def _fit(
    data: Batch[X],
    family: Family[X, Theta, S],
    options: Options[Theta],
    reach: Callable[[Family[X, Theta, S], Items[X]], Whole[Theta, S]],
) -> Mixture[X, Theta, S]:
    items = in_order(data, options.columns)
    family.ss(items)  # so that a bad item is named by its place in the data, not in a sample
    model = calibrate(family, items)
    if not (kept := present(model, items)).all():
        items = take(items, np.flatnonzero(kept))
    distinct = _first_distinct(items, options.size or 1)
    require_room(options.size, len(distinct))
    wanted, sample = options.items_to_search(model.dof), items
    if sampled := len(items) > wanted:
        drawn = np.random.default_rng(options.seed).choice(len(items), wanted, replace=False)
        sample = take(items, np.union1d(drawn, distinct))
    search = Search(family, model, sample, options.restarts, options.seed)
    return Learner(model, reach(model, items), search, sampled, options).fit(
        names_of(items) or options.columns
    )


def _first_distinct(items: Items[X], most: int) -> list[int]:
    """Where each value first appears, for no more than ``most`` values."""
    positions: list[int] = []
    for position, number in enumerate(value_numbers(items)):
        if number == len(positions):
            positions.append(position)
            if len(positions) == most:
                break
    return positions
