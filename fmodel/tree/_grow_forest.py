"""``grow_forest``: its defaults, and what it learns from the rows that each tree left out."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import (
    COST,
    EVIDENCE,
    Objective,
    float_form,
    objective_of,
    score_form,
    worth_compiling,
)
from fmodel._table import TableLike
from fmodel.core import (
    Batch,
    Bayesian,
    Bic,
    CapabilityError,
    DataError,
    Estimable,
    Fitted,
    Floats,
    Ints,
    Iterative,
    LimitError,
    Mergeable,
    Merging,
    Progress,
    Real,
    Rows,
    S,
    Theta,
    X,
    fallible,
    labels_of,
    posterior_estimate,
    probabilities_of,
    reporter,
    require_capability,
    width_of,
)
from fmodel.core._batches import Items, Prepared, each, object_column, reals, take
from fmodel.core._support import FrozenMap, whole_number
from fmodel.tree._correction import Correction, Kind, fitted, kinds, likeliest, means_at, moments
from fmodel.tree._costs import Costs, statistic
from fmodel.tree._float_costs import FloatCosts, sweep_seconds
from fmodel.tree._forest import Forest, as_values, ranks_of, scales_of
from fmodel.tree._grow import costs_at, least_size
from fmodel.tree._input import read
from fmodel.tree._level import Level
from fmodel.tree._random_trees import SHARE, Bagging, Ranks
from fmodel.tree._tree import total_gains

_SCORED = 2000  # the most rows whose out-of-bag predictions are made
_SMALL_NODES = 5  # NumPy is so many times slower on a forest's small nodes than on a tree's
_RESIDUAL_TREES = 0.3  # for each of the forest's own
_WORTHWHILE = 0.01  # the share of the squared error that they must explain, beyond chance


@fallible
def grow_forest(
    features: TableLike,
    targets: Batch[X],
    model: Merging[X, Theta, S],
    *,
    n_trees: int = 100,
    weights: Batch[Real] | None = None,
    max_depth: int | None = None,
    min_size: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Forest[X, Theta, S]:
    """A random forest, which predicts a theta and a whole distribution for each row.

    Args:
        features: As for ``grow_tree``.
        targets: One item of the model for each row.
        model: What a leaf is. It must be able to merge.
        n_trees: More are slower, and predict a little better.
        weights: How many times each row counts. Shares that sum to 1 are scaled to a mean of 1.
        max_depth: The most conditions on the way to a leaf.
        min_size: The fewest rows in a leaf, or their least total weight.
        seed: The same seed gives the same forest.
        executor: Threads, processes or Dask's executor. The forest is the same as without.
        progress: Is told how many trees are grown, out of ``n_trees``.

    >>> from fmodel import run
    >>> from fmodel.models import Gaussian
    >>> hours = np.arange(200) / 20
    >>> forest = run(grow_forest({"hour": hours}, 10 * np.sin(hours), Gaussian()))
    >>> forest.predict_mean({"hour": [1.57, 4.71]}).round().tolist()
    [10.0, -10.0]
    >>> forest.out_of_bag["r2"] > 0.99
    True
    """
    require_capability(model, Estimable, "grow_forest")
    require_capability(model, Mergeable, "grow_forest")
    n_trees, seed = whole_number("n_trees", n_trees), whole_number("seed", seed, least=0)
    deepest = math.inf if max_depth is None else whole_number("max_depth", max_depth, least=0)
    progress = reporter(progress)
    examples, model, schema, names, skipped = read(features, targets, model, weights)

    scales = tuple(scale for column in examples.table.columns for scale in scales_of(column))
    schema = schema.keeping({scale.column for scale in scales})
    ranks = ranks_of(examples.table, scales, schema)
    kept, counts = _distinct(model, examples.items, ranks, examples.counts)
    _require_room(n_trees, len(kept), model.dof)
    ranks, items = ranks.take(kept, axis=1), take(examples.items, kept)
    items = items.items if isinstance(items, Prepared) else items  # a worker can take plain ones

    # Classes are split by entropy, on a few scales. Other models try most of them, unless they
    # must be costed in Python.
    labels, fast = labels_of(model) or (), float_form(model, items[:1]) is not None
    objective = objective_of(model, Bic() if labels else None)
    few = min(max(math.sqrt(len(ranks)), 3), len(ranks))
    tries = math.ceil(0.75 * len(ranks) if fast and not labels else few)
    least = _least(objective) if min_size is None else least_size(objective, min_size, examples)
    costs = partial(costs_at, objective, items, _cuts(n_trees, len(kept), tries))
    ordered = np.array([scale.ordered for scale in scales] or [True])
    scored = np.random.default_rng(seed).permutation(len(kept))[: _SCORED if fast else _SCORED // 5]
    bagging = Bagging(costs, ranks, ordered, counts, scored, tries, least, deepest, seed)
    classes = 0 < model.dof == len(labels) - 1 and set(each(items)) <= set(labels)
    values: Any = None
    with suppress(DataError):  # its targets are neither classes nor numbers
        values = as_values(items, labels if classes else ())
    groves = bagging.grown(n_trees, values, executor, progress)

    totals = np.sum([grove.gains for grove in groves], axis=0) / n_trees
    gains = total_gains(zip((scale.column for scale in scales), totals.tolist(), strict=False))
    whole = statistic(model, examples.items, examples.weights)
    overall = posterior_estimate(model, whole) if isinstance(model, Bayesian) else model.mle(whole)
    kind: Kind = "classes" if classes else "own"
    own = groves, scales, schema, _stored(items, names), names, overall, Correction(kind, 0.01)
    forest = Forest(cast("Fitted[X, Theta, S]", model), gains, FrozenMap({}), skipped, *own)
    if not len(bagging.out_of_bag(groves)[0]):
        return forest
    return _of_classes(forest, bagging, values) if classes else _corrected(forest, bagging)


def _least(objective: Objective[X, Theta, S]) -> int:
    """Leaves are merged before a fit, so each needs no more rows than its own cost does."""
    model = objective.model
    if isinstance(model, Iterative):
        return 5 * model.dof  # since every node takes a numerical fit
    if labels_of(model) or objective.what == EVIDENCE:
        return width_of(model) or 1
    return objective.min_size


def _cuts(n_trees: int, rows: int, tries: int) -> float:
    """Roughly how many cuts of one tree would take as long as the forest's sweeps."""
    return _SMALL_NODES * n_trees * rows * tries * math.log2(rows)


def _of_classes(forest: Forest[X, Theta, S], bagging: Bagging, values: Any) -> Forest[X, Theta, S]:
    """The forest with the correction and the scores that its out-of-bag rows give."""
    rows, shares, _ = bagging.guesses(forest._groves, values)
    seen, weights = values[rows].indices, bagging.weights[rows]
    anywhere = probabilities_of(forest.model, [forest._overall])

    def lprs(correction: Correction) -> Floats:
        chances: Floats = correction.chances(shares, anywhere)[np.arange(len(rows)), seen]
        return np.log(chances)

    score, best = likeliest("classes", lprs, weights)
    right = best.chances(shares, anywhere).argmax(axis=1) == seen
    scores = {"log_predictive": score, "accuracy": float(np.average(right, weights=weights))}
    return replace(forest, out_of_bag=FrozenMap(scores), _correction=best)


def _corrected(forest: Forest[X, Theta, S], bagging: Bagging) -> Forest[X, Theta, S]:
    """The same for any other model."""
    model, (rows, paths) = forest.model, bagging.out_of_bag(forest._groves)
    xs, weights, scores = take(forest._items, rows), bagging.weights[rows], dict[str, float]()
    thetas = [*forest._thetas(paths), forest._overall]
    shifts, noise = np.zeros((2, len(thetas)))
    if kinds(model, thetas[-1]) == ["t"]:
        means, sds = moments(model, thetas)
        errors, centred = reals(xs) - means[:-1], as_values(reals(forest._items) - means[-1])
        if np.average(errors**2, weights=weights) < sds[-1] ** 2 / 2:  # some effect is strong
            forest, shifts[:-1], noise[:-1] = _boosted(forest, bagging, rows, errors, sds[:-1])
        noise[:-1] += bagging.guesses(forest._groves, centred)[2][:, 0]
    scores["log_predictive"], best = fitted(model, thetas, shifts, noise, xs, weights)
    with suppress(CapabilityError, DataError):  # its targets are not numbers with a mean
        ys, means = reals(xs), means_at(model, thetas, shifts)[:-1]
        if spread := weights @ (ys - np.average(ys, weights=weights)) ** 2:
            scores["r2"] = float(1 - weights @ (ys - means) ** 2 / spread)
    return replace(forest, out_of_bag=FrozenMap(scores), _correction=best)


def _boosted(
    forest: Forest[X, Theta, S], first: Bagging, rows: Ints, errors: Floats, sds: Floats
) -> tuple[Forest[X, Theta, S], Floats, Floats]:
    """The forest with least-squares trees of its errors; their out-of-bag shifts, and their noise.

    An average of trees misses a weak effect beside a strong one, which is then left in the errors.
    """
    most = np.quantile(abs(errors / sds), 0.98)  # so that a few rows of tiny sd do not rule
    form = score_form((residuals := np.clip(errors / sds, -most, most))[:, None])
    slow = worth_compiling(sweep_seconds(_cuts(forest.n_trees, len(rows), first.tries), COST, form))
    squares, packed = objective_of(forest.model, Bic()), form.packed() if slow else None

    def costs(roots: Level, least: int) -> Costs:
        return FloatCosts(roots, np.zeros((0, len(roots.nodes))), least, squares, [], form, packed)

    ranks, weights, every = first.ranks.take(rows, 1), first.weights[rows], np.arange(len(rows))
    second = replace(first, costs=costs, ranks=ranks, weights=weights, scored=every, least_split=8)
    values, n_trees = as_values(residuals), math.ceil(_RESIDUAL_TREES * forest.n_trees)
    groves = second.grown(n_trees, values, None, reporter(None))
    shifts, noise = np.zeros((2, len(rows)))
    out, found, variances = second.guesses(groves, values)
    shifts[out], noise[out] = found[:, 0], variances[:, 0]
    both = np.array([errors, shifts * sds])
    (error, shared), (_, moved) = both * weights @ both.T
    if not shared > math.sqrt(max(_WORTHWHILE, 4 / len(rows)) * error) * math.sqrt(moved):
        return forest, 0 * shifts, 0 * noise
    slope = min(shared / moved, 1.5)
    forest = replace(forest, _residual_groves=groves, _residuals=slope * residuals)
    return forest, slope * shifts, (slope * sds) ** 2 * noise


def _stored(items: Items[Any], names: Sequence[str]) -> tuple[NDArray[Any], ...]:
    if isinstance(items, Rows) and names:
        return items.columns
    if isinstance(items, np.ndarray) and items.ndim == 2 and names:  # a table that was prepared
        return tuple(items.T)
    return (items if isinstance(items, np.ndarray) else object_column(items),)


def _distinct(
    model: Merging[X, Theta, S], items: Items[X], ranks: Ranks, weights: Floats
) -> tuple[Ints, Floats]:
    """The distinct rows in sorted order, and the total weight of each.

    So neither the order of the rows matters, nor whether they are weighted or repeated. A model
    with no stack has no numbers by which to compare its items, so all of them count as distinct.
    """
    form = float_form(model, items)
    targets = np.arange(len(items))[None]
    if form is not None:
        targets = np.hstack([block.items for block in form.blocks]).T.view(np.int64)
    order = np.lexsort([*targets, *ranks])
    new = np.diff(targets[:, order]).any(axis=0) | np.diff(ranks[:, order]).any(axis=0)
    firsts = np.flatnonzero(np.append(True, new))
    return order[firsts], np.add.reduceat(weights[order], firsts)


def _require_room(n_trees: int, rows: int, dof: int) -> None:
    """At worst each row of each tree is a leaf, with two nodes and a statistic."""
    needed, memory = n_trees * rows * (12 + SHARE * (64 + 8 * (dof + 2))), 2**36
    with suppress(AttributeError, ValueError):  # Windows does not say
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise LimitError(
            f"{n_trees:,} trees of {rows:,} rows may need {needed / 1e9:,.0f} GB of memory, and "
            f"there are {memory / 1e9:,.0f}; lower n_trees, or learn from a sample of the rows"
        )
