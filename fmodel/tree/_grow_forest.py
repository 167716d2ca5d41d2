"""``grow_forest``: the rows that each tree gets, and the use of those that it does not."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import EVIDENCE, Merging, Objective, choose_path, float_form, objective_of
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
    LimitError,
    Mergeable,
    Progress,
    Real,
    Rows,
    S,
    Theta,
    X,
    fallible,
    is_iterative,
    labels_of,
    lprs_of,
    means_of,
    posterior_estimate,
    prepared,
    reporter,
    require_capability,
    run,
    width_of,
)
from fmodel.core._batches import Items, Prepared, each, object_column, reals, take
from fmodel.core._support import FrozenMap, whole_number
from fmodel.stream import parallel_ss
from fmodel.tree._correction import Correction, fitted, likeliest
from fmodel.tree._costs import Level, Runs, on_grid, slices, statistic
from fmodel.tree._forest import Forest, ranks_of
from fmodel.tree._grow import costs_at, least_size
from fmodel.tree._input import read
from fmodel.tree._random_trees import Grove, Ranks, Splitter, scales_of
from fmodel.tree._tree import total_gains

_SHARE = 0.8
"""Of the rows, that each tree gets. With more, too few trees would judge each row out of bag."""
_PILOT = 5
"""So many trees are grown first, in full. They show how large a node must be to be split."""
_PILOT_EXCESS, _EXCESS = 8, 2
"""Few trees average little noise away, and so favour large leaves. By about these factors do the
pilot's trees, and all those that left a row out, overstate the best size for the whole forest."""
_SCORED = 2000  # the most rows whose out-of-bag predictions are made
_ROWS = 2**17  # of all the trees that grow together
_CELL_SECONDS = 5e-7  # for NumPy to take one row down one tree, for each test that a node tries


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

    # Classes are split by entropy, on a few features. Other models try each feature several times,
    # unless they must be costed in Python.
    labels, fast = labels_of(model) or (), float_form(model, items[:1]) is not None
    objective = objective_of(model, Bic() if labels else None)
    tries = math.ceil(2.5 * len(ranks) if fast and not labels else 1.5 * math.sqrt(len(ranks)))
    least = _least(objective) if min_size is None else least_size(objective, min_size, examples)
    ordered = np.array([scale.ordered for scale in scales] or [True])
    splitter = Splitter(ranks, ordered, tries, least, 2 * least, deepest)
    scored = np.random.default_rng(seed).permutation(len(kept))[: _SCORED if fast else _SCORED // 5]
    bagging = _Bagging(objective, items, counts, splitter, n_trees, scored, seed)

    whole = statistic(model, examples.items, examples.weights)
    overall = posterior_estimate(model, whole) if isinstance(model, Bayesian) else model.mle(whole)
    classes = 0 < model.dof == len(labels) - 1 and all(x in labels for x in each(items))
    correction, nothing = Correction("classes" if classes else "own", 0.01), FrozenMap[str, float]()
    kept_targets = _stored(items, names), names, overall, correction
    calibrated = cast("Fitted[X, Theta, S]", model)
    forest = Forest(calibrated, nothing, nothing, skipped, (), scales, schema, *kept_targets)

    pilot = bagging.ss(range(done := min(_PILOT, n_trees)))
    progress(done, n_trees)
    size = bagging.best_size(forest, pilot) / _PILOT_EXCESS
    least = min_size or max(least, int(size / 4))
    splitter = replace(splitter, min_size=least, least_split=max(size, 2 * least))
    bagging = replace(bagging, splitter=splitter)
    grown = pilot + bagging.rest(done, executor, progress)

    totals = np.sum([own.gains for own in grown], axis=0) / n_trees
    gains = total_gains(zip((scale.column for scale in scales), totals.tolist(), strict=False))
    size = max(bagging.best_size(forest, grown) / _EXCESS, size)
    groves = tuple(own.grove.pruned(size) for own in grown)
    return bagging.corrected(replace(forest, gains=gains, _groves=groves), grown)


def _least(objective: Objective[X, Theta, S]) -> int:
    """Leaves are merged before a fit, so each needs no more rows than its own cost does."""
    model = objective.model
    if is_iterative(model):
        return 5 * model.dof  # since every node takes a numerical fit
    if labels_of(model) or objective.what == EVIDENCE:
        return width_of(model) or 1
    return objective.min_size


class _Grown(NamedTuple):
    grove: Grove
    gains: Floats
    votes: Floats
    """For each tree and each scored row, the share of its weight that the tree left out."""


@dataclass(frozen=True, eq=False)
class _Bagging(Generic[X, Theta, S]):
    """It grows trees on random samples of the rows, and scores them on the other rows.

    It is a ``Mergeable`` whose items are the numbers of trees, so that ``parallel_ss`` can run it.
    """

    objective: Objective[X, Theta, S]
    items: Items[X]
    weights: Floats
    splitter: Splitter
    n_trees: int
    scored: Ints
    """The rows whose out-of-bag predictions are made."""
    seed: int

    def ss(self, trees: Batch[int], /) -> tuple[_Grown, ...]:
        """A weighted row is a number of copies, each of which a tree may get."""
        if not len(trees):
            return ()
        rng, copies = np.random.default_rng([self.seed, min(trees)]), np.ceil(self.weights)
        bags, many = (rng.random((len(trees), len(copies))) < _SHARE) * 1.0, copies > 1
        bags[:, many] = rng.binomial(copies[many].astype(np.int64), _SHARE, bags[:, many].shape)
        bags[~bags.any(axis=1)] = copies
        weights, rows = (bags * (self.weights / copies))[bags > 0], bags.nonzero()[1]
        own = None if (weights == 1).all() else on_grid(weights, float(weights.sum()))
        level = Level(rows, Runs(np.count_nonzero(bags, axis=1)), own, rows[None][:0])
        model, cells = self.objective.model, self.n_trees * len(copies) * self.splitter.tries
        items = prepared(model, self.items)
        path = choose_path(model, items, self.objective.what, lambda _: cells * _CELL_SECONDS)
        costs = costs_at(level, self.objective, items, path, self.splitter.min_size)
        grove, gains = replace(self.splitter, compiled=bool(path.packed)).grow(costs, rng)
        return (_Grown(grove, gains, 1 - bags[:, self.scored] / copies[self.scored]),)

    def merge_ss(self, a: tuple[_Grown, ...], b: tuple[_Grown, ...], /) -> tuple[_Grown, ...]:
        return a + b

    def add_ss(self, s: tuple[_Grown, ...], trees: Batch[int], /) -> tuple[_Grown, ...]:
        return s + self.ss(trees)

    def remove_ss(self, s: tuple[_Grown, ...], trees: Batch[int], /) -> tuple[_Grown, ...]:
        return s[: len(s) - bool(len(trees))]

    def rest(self, first: int, executor: Executor | None, progress: Progress) -> tuple[_Grown, ...]:
        """The trees from this one on, in batches that depend on the data alone."""
        trees = range(first, self.n_trees)
        size = len(self.items) * (1 + self.objective.model.dof // 32)
        batches, grown = [trees[some] for some in slices(len(trees), size, _ROWS)], self.ss([])

        def report(done: int, _: int = 0) -> None:
            progress(batches[done - 1].stop, self.n_trees)

        if executor is not None:
            return run(parallel_ss(batches, self, executor=executor, progress=report))
        for batch in batches:
            report(len(grown := self.add_ss(grown, batch)))
        return grown

    def _out_of_bag(self, grown: Sequence[_Grown]) -> tuple[Ints, Ranks, Floats]:
        """The scored rows that some tree left out, their ranks, and the trees' votes."""
        votes = np.concatenate([own.votes for own in grown])
        scored = self.scored[out := votes.any(axis=0)]
        return scored, self.splitter.ranks.take(scored, axis=1), votes[:, out]

    def best_size(self, forest: Forest[X, Theta, S], grown: Sequence[_Grown]) -> float:
        """The least weight of a node that is split, for the least squared error out of bag."""
        groves, (scored, ranks, votes) = [own.grove for own in grown], self._out_of_bag(grown)
        size, errors = float(self.splitter.least_split), {1.0: math.inf}
        with suppress(DataError):  # its targets are neither classes nor numbers
            truth = forest._values[scored].toarray()
            while size < self.weights.sum():
                groves = [grove.pruned(size) for grove in groves]
                guesses = replace(forest, _groves=tuple(groves))._averages(ranks, votes)
                errors[size] = float(np.square(guesses - truth).sum(axis=1) @ self.weights[scored])
                if errors[size] > 1.01 * min(errors.values()):
                    break
                size *= 2
        return min(errors, key=errors.__getitem__)

    def corrected(
        self, forest: Forest[X, Theta, S], grown: Sequence[_Grown]
    ) -> Forest[X, Theta, S]:
        """The forest with its correction and its scores."""
        (scored, ranks, votes), scores = self._out_of_bag(grown), dict[str, float]()
        if not len(scored):
            return forest
        weights, xs = self.weights[scored], take(self.items, scored)
        if forest._correction.kind == "classes":
            shares, seen = forest._averages(ranks, votes), forest._classes[1][scored]
            anywhere = np.exp(lprs_of(forest.model, forest._overall, xs))
            scores["accuracy"] = float(np.average(shares.argmax(axis=1) == seen, weights=weights))

            def lprs(correction: Correction) -> Floats:
                own = correction.weights(shares)[np.arange(len(seen)), seen]
                return np.log(own + correction.strays * anywhere)

            score, correction = likeliest("classes", lprs, weights)
        else:
            thetas = forest._thetas(ranks, votes)
            score, correction = fitted(forest.model, [*thetas, forest._overall], xs, weights)
            with suppress(CapabilityError, DataError):  # its targets are not numbers with a mean
                ys, means = reals(xs), means_of(forest.model, thetas)
                if spread := weights @ (ys - np.average(ys, weights=weights)) ** 2:
                    scores["r2"] = float(1 - weights @ (ys - means) ** 2 / spread)
        scores = {"log_predictive": score} | scores
        return replace(forest, out_of_bag=FrozenMap(scores), _correction=correction)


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
    needed, memory = n_trees * rows * _SHARE * (52 + 8 * (dof + 2)), 2**36
    with suppress(AttributeError, ValueError):  # Windows does not say
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise LimitError(
            f"{n_trees:,} trees of {rows:,} rows may need {needed / 1e9:,.0f} GB of memory, and "
            f"there are {memory / 1e9:,.0f}; lower n_trees, or learn from a sample of the rows"
        )
