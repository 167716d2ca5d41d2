"""``grow_tree``: its arguments, and its choice of path."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import cast

import numpy as np

from fmodel._engine import (
    EVIDENCE,
    TALLY,
    FloatForm,
    Objective,
    choose_path,
    float_form,
    objective_of,
    prior_state,
    require_criterion,
    statistics_of,
)
from fmodel._table import Column, Condition, IsMissing, OneOf, TableLike, threshold_between
from fmodel.core import (
    Batch,
    Criterion,
    Estimable,
    Estimator,
    Fitted,
    Floats,
    Ints,
    Iterative,
    ParameterError,
    Progress,
    Real,
    S,
    Theta,
    X,
    fallible,
    labels_of,
    prepared,
    reporter,
    require_capability,
    warn,
)
from fmodel.core._batches import Items, take
from fmodel.core._support import require_functions, whole_number
from fmodel.tree._costs import Costs, statistic
from fmodel.tree._float_costs import FloatCosts, sweep_seconds
from fmodel.tree._growth import Pruning, Subtree, grow
from fmodel.tree._input import Examples, read
from fmodel.tree._level import Level, as_count, on_grid, presort
from fmodel.tree._misfit import best_dispersion
from fmodel.tree._nodes import Branch, Leaf, Node
from fmodel.tree._scored_costs import ScoredCosts
from fmodel.tree._tree import Tree

SPREAD_ROWS = 3
"""Under ``Evidence()``, the default for the fewest rows in a leaf that may fit a spread."""
ROBUST_ROWS = 12
"""If the model does not fit, leaves of at least so many rows are tried too. In smaller ones an
outlier spoils the mean of its neighbours."""
FITTED_LOSS = 3  # of the look-ahead, for each loss under a model that needs numerical fits


@fallible
def grow_tree(
    features: TableLike,
    targets: Batch[X],
    model: Estimable[X, Theta, S],
    *,
    criterion: Criterion | None = None,
    estimator: Estimator[Theta, S] | None = None,
    weights: Batch[Real] | None = None,
    max_depth: int | None = None,
    min_size: int | None = None,
    lookahead: int = 6,
    progress: Progress | None = None,
) -> Tree[X, Theta, S]:
    """A decision tree on the features, with the model fitted to the targets in each leaf.

    Args:
        features: A frame, an array or a list of rows. Cells may be numbers, categories or dates,
            and may be missing.
        targets: One item of the model for each row.
        model: What a leaf is.
        criterion: What a split must gain. None is ``Evidence()`` for a ``Bayesian`` model, and
            ``Bic()`` for any other; and if the residuals show that the model does not fit, held-out
            rows then raise the price of a split.
        estimator: Gives each leaf's theta from its statistic, in place of the model's ``mle``.
        weights: How many times each row counts. Shares that sum to 1 are scaled to a mean of 1.
        max_depth: The most conditions on the way to a leaf.
        min_size: The fewest rows in a leaf, or their least total weight.
        lookahead: Growth goes on through so many splits in a row that do not pay, and the tree is
            then pruned. 0 is plain greedy growth. A split counts as several if it is one of many
            cuts, if its node is small, or if the model is ``Iterative``.
        progress: Is told roughly how much is done, out of the number of rows.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> hours = {"hour": [1, 3, 5, 7, 9, 11, 13, 15]}
    >>> tree = run(grow_tree(hours, [0, 1, 0, 1, 9, 12, 8, 11], Poisson()))
    >>> tree.nodes[0].labels
    ('hour < 8', 'hour >= 8')
    >>> tree.predict({"hour": [2, 12]})
    [0.5, 10.0]
    """
    require_capability(model, Estimable, "grow_tree")
    if criterion is not None:
        require_criterion(criterion)
    require_functions(estimator=estimator)
    deepest = math.inf if max_depth is None else whole_number("max_depth", max_depth, least=0)
    lookahead, progress = whole_number("lookahead", lookahead, least=0), reporter(progress)

    examples, model, schema, names, skipped = read(features, targets, model, weights)
    objective = objective_of(model, criterion)
    least = least_size(objective, min_size, examples)

    lines, root = presort(examples.table.columns, examples.weights)
    cuts = root.orders.size * min(deepest, math.log2(len(root.rows)))
    costs = costs_at(objective, examples.items, cuts, root, least)
    form = costs.form if isinstance(costs, FloatCosts) else float_form(model, examples.items)
    if isinstance(costs, ScoredCosts):
        lookahead = math.ceil(lookahead / FITTED_LOSS)

    def regrown(level: Level, least: int, lookahead: int) -> Pruning:
        own = replace(costs, level=level, min_size=least)
        return grow(lines, own, deepest, lookahead, reporter(None))

    def fold(weights: Floats, least: int) -> Pruning:
        level = replace(root, weights=on_grid(weights, float(weights.sum())))
        return regrown(level, least, min(lookahead, 1))

    pruned = grow(lines, costs, deepest, lookahead, progress)
    tree, dispersion = pruned(1.0), 1.0
    if criterion is None and tree.sides and not labels_of(model):
        sizes = [least] if min_size else [least, ROBUST_ROWS]
        dispersion, size = best_dispersion(examples, model, form, lines, pruned, sizes, fold)
        pruned = pruned if size == least else regrown(root, size, lookahead)
        tree = tree if dispersion == 1 else pruned(dispersion)
    cost = tree.cost + costs.left_out() + objective.first_price(as_count(max(tree.n, 1.0)))
    statistics = _statistics(tree, examples, model, form)
    nodes = tuple(_nodes(tree, examples, statistics, estimator or model.mle))
    used = {node.condition.column for node in nodes if isinstance(node, Branch)}
    fitted = cast("Fitted[X, Theta, S]", model)
    return Tree(nodes, cost, fitted, schema.keeping(used), skipped, names, dispersion, True)


def _statistics(
    tree: Subtree,
    examples: Examples[X],
    model: Estimable[X, Theta, S],
    form: FloatForm[Theta, S] | None,
) -> dict[int, S]:
    """The exact statistic of each leaf, under the first of its rows."""
    (_, items, weights), leaves = examples, [leaf.rows for leaf in tree.leaves()]
    if weights is None:
        spans = list(pairwise(accumulate(map(len, leaves), initial=0)))
        found = statistics_of(model, form, take(items, tree.rows), spans)
    else:
        found = [statistic(model, take(items, rows), weights[rows]) for rows in leaves]
    return {rows[0]: s for rows, s in zip(leaves, found, strict=True)}


def _nodes(
    tree: Subtree, examples: Examples[X], statistics: dict[int, S], estimator: Estimator[Theta, S]
) -> Iterator[Node[Theta, S]]:
    """The nodes, in the order in which they print. A set of categories is the lesser side."""
    weight, waiting = examples.weight_of, [(tree, 0)]
    for place in range(tree.size):
        node, depth = waiting.pop()
        n = weight(node.rows)
        if not node.sides:
            s = statistics[node.rows[0]]
            yield Leaf(depth, n, estimator(s), s, node.alike)
            continue
        column = examples.table.columns[node.column]
        yes, no = node.sides if column.ordered else sorted(node.sides, key=lambda s: weight(s.rows))
        condition = _condition(column, yes.rows, no.rows, weight(yes.rows) >= weight(no.rows))
        gaps = weight(node.rows[column.missing[node.rows]])
        yield Branch(depth, n, condition, place + 1, place + 1 + yes.size, gaps, node.gain)
        waiting += (no, depth + 1), (yes, depth + 1)


def _condition(column: Column, yes: Ints, no: Ints, yes_is_larger: bool) -> Condition:
    """The condition that holds for the ``yes`` rows and not for ``no``.

    If neither has a missing value, one will go with the larger side.
    """
    inside, outside = (column.values.take(rows[~column.missing[rows]]) for rows in (yes, no))
    if not len(inside):
        return IsMissing(column.name)
    by_default = len(outside) == len(no) and column.ordered and yes_is_larger
    or_missing = len(inside) < len(yes) or by_default
    if column.ordered:
        low, high = inside.max(), outside.min()
        return threshold_between(column, low, high, above=False, or_missing=or_missing)
    levels = tuple(column.levels[code] for code in np.unique(inside).tolist())
    return OneOf(column.name, levels, or_missing=or_missing)


def costs_at(
    objective: Objective[X, Theta, S], items: Items[X], cuts: float, root: Level, least: int
) -> Costs:
    """The quickest costs for about so many cuts, from a level whose nodes are all roots."""
    model, items = objective.model, prepared(objective.model, items)
    exact = root, np.full(len(root.nodes), objective), least, objective, items
    if isinstance(model, Iterative) and (scored := ScoredCosts(*exact)).informative:
        return scored
    path = choose_path(model, items, objective.what, partial(sweep_seconds, cuts, objective.what))
    # Tallies assume a Dirichlet, whose one constant is its weight. A fitted prior has more.
    if path.form is None or any(
        b.shape == TALLY and len(b.constants) > 1 for b in path.form.blocks
    ):
        return Costs(*exact)
    prior = prior_state(path.form) if objective.what == EVIDENCE else np.zeros(0)
    priors = prior[:, None].repeat(len(root.nodes), axis=1)
    return FloatCosts(root, priors, least, objective, items, path.form, path.packed)


def least_size(objective: Objective[X, Theta, S], asked: int | None, examples: Examples[X]) -> int:
    """The fewest rows in a leaf. The default leaves enough for the mle of a spread."""
    rows = len(examples.table)
    total = rows if examples.weights is None else float(examples.weights.sum())
    least = objective.min_size
    if asked is not None:
        if (least := whole_number("min_size", asked)) > total:
            raise ParameterError(
                f"min_size is {least}, but there are only {total:g} rows; lower it"
            )
    elif objective.what == EVIDENCE and labels_of(objective.model) is None:
        least = min(max(2 * objective.model.dof - 1, 1), SPREAD_ROWS)
    if total < 2 * least <= rows:
        warn(
            f"the weights sum to {total:.3g}, which is too little for any split: a weight is how "
            "many times its row counts, so scale them to a mean of about 1"
        )
    return least
