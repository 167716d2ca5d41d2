"""``grow_tree``: its arguments, and its choice of path."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from fmodel._engine import (
    EVIDENCE,
    TALLY,
    FloatForm,
    Objective,
    Path,
    choose_path,
    float_form,
    objective_of,
    prior_state,
    require_criterion,
    statistics_of,
)
from fmodel._table import TableLike
from fmodel.core import (
    Batch,
    Criterion,
    Estimable,
    Estimator,
    Fitted,
    Floats,
    ParameterError,
    Progress,
    Real,
    S,
    Theta,
    X,
    fallible,
    is_iterative,
    labels_of,
    reporter,
    require_capability,
    show,
    warn,
)
from fmodel.core._batches import Items, take
from fmodel.core._support import whole_number
from fmodel.tree._costs import Costs, ExactCosts, FloatCosts, Level, ScoredCosts, on_grid, statistic
from fmodel.tree._input import Examples, read
from fmodel.tree._levels import PrunedTree, Search, as_count, grow, presort
from fmodel.tree._misfit import Pruning, best_dispersion
from fmodel.tree._nodes import Branch, nodes_of
from fmodel.tree._tree import Tree

SPREAD_ROWS = 3
"""Under ``Evidence()``, the default for the fewest rows in a leaf that may fit a spread."""
ROBUST_ROWS = 12
"""If the model does not fit, leaves of at least so many rows are tried too. In smaller ones an
outlier spoils the mean of its neighbours."""
FITTED_LOSS = 3  # of the look-ahead, for each loss under a model that needs numerical fits
_FIELD_SECONDS = 1.2e-8  # for NumPy to sum one field of the states on both sides of a cut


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
    if estimator is not None and not callable(estimator):
        raise ParameterError(
            f"estimator must be a function from a statistic to a theta, not {show(estimator)}"
        )
    deepest = math.inf if max_depth is None else whole_number("max_depth", max_depth, least=0)
    lookahead, progress = whole_number("lookahead", lookahead, least=0), reporter(progress)

    examples, model, schema, names, skipped = read(features, targets, model, weights)
    objective = objective_of(model, criterion)
    least = least_size(objective, min_size, examples)

    lines, root = presort(examples.table.columns, len(examples.table), examples.weights)
    seconds = partial(_seconds, root, deepest)
    path = choose_path(model, examples.items, objective.what, seconds)

    def grown(level: Level, least: int, lookahead: int, progress: Progress) -> Pruning:
        costs = costs_at(level, objective, examples.items, path, least)
        if isinstance(costs, ScoredCosts):
            lookahead = math.ceil(lookahead / FITTED_LOSS)
        return grow(Search(lines, objective, least), costs, deepest, lookahead, progress)

    def fold(weights: Floats, least: int) -> Pruning:
        level = replace(root, weights=on_grid(weights, float(weights.sum())))
        return grown(level, least, min(lookahead, 1), reporter(None))

    pruned = grown(root, least, lookahead, progress)
    tree, dispersion = pruned(1.0), 1.0
    if criterion is None and tree.children[0][0] and not labels_of(model):
        form = path.form or float_form(model, examples.items)
        sizes = [least] if min_size else [least, ROBUST_ROWS]
        dispersion, size = best_dispersion(examples, model, form, lines, pruned, sizes, fold)
        pruned = pruned if size == least else grown(root, size, lookahead, reporter(None))
        tree = tree if dispersion == 1 else pruned(dispersion)
    cost = tree.cost + objective.first_price(as_count(max(float(root.n[0]), 1.0)))
    statistics = _statistics(tree, examples, model, path.form)
    columns = examples.table.columns
    nodes = nodes_of(tree, columns, examples.weights, statistics, estimator or model.mle)
    used = {node.condition.column for node in nodes if isinstance(node, Branch)}
    fitted = cast("Fitted[X, Theta, S]", model)
    return Tree(nodes, cost, fitted, schema.keeping(used), skipped, names, dispersion, True)


def _statistics(
    tree: PrunedTree,
    examples: Examples[X],
    model: Estimable[X, Theta, S],
    form: FloatForm[Theta, S] | None,
) -> dict[int, S]:
    """The exact statistic of each leaf, under the place at which its rows start."""
    spans, items = tree.leaf_spans(examples.counts), take(examples.items, tree.rows)
    if examples.weights is None:
        found = statistics_of(model, form, items, spans)
    else:
        weights = examples.weights[tree.rows]
        found = [statistic(model, items[a:b], weights[a:b]) for a, b in spans]
    return {start: s for (start, _), s in zip(spans, found, strict=True)}


def costs_at(
    root: Level,
    objective: Objective[X, Theta, S],
    items: Items[X],
    path: Path[Theta, S],
    least: int,
) -> Costs:
    """The costs of a level whose nodes are all roots, and whose leaves need ``least`` rows."""
    exact, form = (root, np.full(len(root.nodes), objective), least, objective, items), path.form
    if is_iterative(objective.model) and (scored := ScoredCosts(*exact)).informative:
        return scored
    # A fitted prior of labels is not the Dirichlet that tallies assume.
    if form is None or any(block.shape == TALLY and block.constants for block in form.blocks):
        return ExactCosts(*exact)
    prior = prior_state(form) if objective.what == EVIDENCE else np.zeros(0)
    priors = prior[:, None].repeat(len(root.nodes), axis=1)
    return FloatCosts(root, priors, least, objective, items, form, path.packed)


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


def _seconds(root: Level, deepest: float, form: FloatForm[Theta, S]) -> float:
    """Roughly how long NumPy takes over the sweeps that compiled code does faster."""
    if all(block.shape == TALLY for block in form.blocks):
        return 0.0
    levels = min(deepest, math.log2(len(root.rows)))
    cuts = levels * root.orders.size
    return form.seconds(levels, cuts) + cuts * form.width * _FIELD_SECONDS
