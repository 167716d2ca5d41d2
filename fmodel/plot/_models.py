"""Pictures of fitted models: a mixture over its data, a tree, and a set of rules."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from fmodel.core import Batch, DataError, Floats, S, Theta, X, counted
from fmodel.core._batches import as_items, each, is_row
from fmodel.core._display import named_brief
from fmodel.core._support import whole_number
from fmodel.mixture import Mixture
from fmodel.plot._axes import GREY, axes, legend, numeric_columns, plain, require_result, wrapped
from fmodel.pu import Rule, RuleSet
from fmodel.tree import Branch, Leaf, Tree

_MOST_DOTS = 20_000
_COLOURS = {"positives": "C0", "in doubt": "#a9c9e2", "negatives": "0.8"}


def plot_mixture(data: Batch[X], mixture: Mixture[X, Theta, S], *, ax: Axes | None = None) -> Axes:
    """For numbers, a histogram under each component's density.

    For rows, the first two columns of numbers, coloured by component. An ellipse at two standard
    deviations surrounds each component's share of them.

    >>> from fmodel import run
    >>> from fmodel.mixture import fit_mixture
    >>> from fmodel.models import Poisson
    >>> counts = [0, 1, 2, 1, 30, 34]
    >>> plot_mixture(counts, run(fit_mixture(counts, Poisson()))).get_title()
    '2 components'
    """
    weights = require_result(mixture, Mixture).weights
    columns, ax = numeric_columns(data), axes(ax, 6, 4)
    names, (x, *others) = list(columns), columns.values()
    handles: Sequence[Artist] = [Patch(color=f"C{j}") for j in range(len(weights))]
    if others:
        _scatter(ax, x, others[0], mixture.responsibilities(data))
    elif any(map(is_row, each(as_items(data)[:1]))):
        _stacked(ax, x, mixture.responsibilities(data))
    else:
        handles = _densities(ax, x[~np.isnan(x)], mixture)
    plain(ax.set_xlabel(names[0]), ax.set_ylabel(names[1] if others else "density"))
    legend(ax, handles, [f"{j}: {weight:.0%}" for j, weight in enumerate(weights)])
    ax.set_title(counted(len(weights), "component"))
    return ax


def _bins(x: Floats) -> list[float]:
    """Whole numbers get bins of a whole width, so that none is cut in two."""
    low, high = np.nanmin(x), np.nanmax(x)
    count = int(np.clip(1.5 * np.sqrt(len(x)), 8, 60))
    if (np.nan_to_num(x) % 1).any():
        return list(np.histogram_bin_edges([low, high], count).tolist())
    width = np.ceil((high - low + 1) / count)
    return list(np.arange(low - 0.5, high + width, width).tolist())


def _densities(ax: Axes, x: Floats, mixture: Mixture[Any, Theta, Any]) -> Sequence[Artist]:
    ax.hist(x, _bins(x), density=True, color="0.85")
    grid = _grid(x, mixture)
    pairs = zip(mixture.weights, mixture.components, strict=True)
    curves = [weight * np.exp(mixture.family.lprs(theta, grid.tolist())) for weight, theta in pairs]
    marker = "." if len(grid) < 60 else ""
    lines = [ax.plot(grid, y, color=f"C{j}", marker=marker)[0] for j, y in enumerate(curves)]
    ax.plot(grid, sum(curves), color="black", linewidth=0.8, linestyle="--")
    return lines


def _grid(x: Floats, mixture: Mixture[Any, Theta, Any]) -> Floats:
    """Where to draw the density: at whole numbers if the data is, and only where it is defined."""
    grid = np.linspace(x.min(), x.max(), 400)
    if not (x % 1).any():
        grid = np.unique(grid.round()).astype(np.int64)
    try:
        mixture.family.ss(grid.tolist())
    except DataError:
        return np.unique(x)
    return grid


def _stacked(ax: Axes, x: Floats, shares: Floats) -> None:
    kept, k = ~np.isnan(x), shares.shape[1]
    colours, weights = [f"C{j}" for j in range(k)], list(shares[kept].T)
    ax.hist([x[kept]] * k, _bins(x), weights=weights, stacked=True, density=True, color=colours)


def _scatter(ax: Axes, x: Floats, y: Floats, shares: Floats) -> None:
    kept = ~np.isnan(x + y)
    points, shares = np.column_stack([x, y])[kept], shares[kept]
    thinned = slice(None, None, 1 + len(points) // _MOST_DOTS)
    labels, size = shares[thinned].argmax(axis=1), 12 if len(points) < 2000 else 2
    for j, weights in enumerate(shares.T):
        own = points[thinned][labels == j]
        ax.scatter(own[:, 0], own[:, 1], s=size, color=f"C{j}", alpha=0.7, linewidths=0)
        if weights.sum() > 0:
            spreads, directions = np.linalg.eigh(np.cov(points.T, aweights=weights, ddof=0))
            turn = np.linspace(0, 2 * np.pi, 100)
            ring = 2 * np.sqrt(np.abs(spreads)) * np.column_stack([np.cos(turn), np.sin(turn)])
            ring = ring @ directions.T + np.average(points, axis=0, weights=weights)
            ax.plot(ring[:, 0], ring[:, 1], color=f"C{j}", linewidth=1.2)


def plot_tree(tree: Tree[X, Theta, S], *, max_depth: int = 4, ax: Axes | None = None) -> Axes:
    """Each way's condition on its line, and each leaf's size and theta.

    What lies below ``max_depth`` is shown as one grey box.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> from fmodel.tree import grow_tree
    >>> tree = run(grow_tree({"age": [1, 2, 3, 7, 8, 9]}, [1, 0, 2, 9, 12, 9], Poisson()))
    >>> sorted(text.get_text() for text in plot_tree(tree).texts)
    ['3 rows\\n1', '3 rows\\n10', 'age < 5', 'age >= 5']
    """
    whole_number("max_depth", max_depth, least=0)
    shown = {i: n for i, n in enumerate(require_result(tree, Tree).nodes) if n.depth <= max_depth}
    forks = {i: n for i, n in shown.items() if isinstance(n, Branch) and n.depth < max_depth}
    ends = [i for i in shown if i not in forks]
    depth = max(node.depth for node in shown.values())
    ax = axes(ax, 1.8 * depth + 3.2, 0.62 * len(ends) + 0.5)
    heights = {i: -float(row) for row, i in enumerate(ends)}
    for i, fork in reversed(forks.items()):  # children come after their parent
        heights[i] = (heights[fork.yes] + heights[fork.no]) / 2
        for child, label in zip((fork.yes, fork.no), fork.labels, strict=True):
            x, y = fork.depth, heights[child]
            ax.plot([x, x, x + 1], [heights[i], y, y], color=GREY, linewidth=1)
            plain(ax.text(x + 0.04, y + 0.04, wrapped(label, 26, 2), va="bottom", size=8))
    for i in ends:
        node = shown[i]
        theta = "split further"
        if isinstance(node, Leaf):
            theta = wrapped(named_brief(tree.model, node.theta, tree._target_names), 46, 2)
        box = {"boxstyle": "round", "fc": "#e3eefa" if isinstance(node, Leaf) else "0.92", "lw": 0}
        text = f"{counted(round(node.n, 1), 'row')}\n{theta}"
        plain(ax.text(node.depth + 0.03, heights[i], text, va="center", size=8, bbox=box))
    ax.set(xlim=(-0.1, depth + 1.7), ylim=(0.4 - len(ends), 0.7))
    ax.set_axis_off()
    return ax


def plot_rules(rules: RuleSet, *, ax: Axes | None = None) -> Axes:
    """A bar for each rule, as long as its coverage and split into its positives and negatives.

    Where the data does not fix the prior, the rows that may be either stand between the two.

    >>> from fmodel import run
    >>> from fmodel.pu import learn_rules
    >>> rules = run(learn_rules({"age": range(50, 100)}, {"age": range(100)}))
    >>> [label.get_text() for label in plot_rules(rules).get_yticklabels()]
    ['age >= 50', 'otherwise']
    """
    every = [*require_result(rules, RuleSet).rules, rules.otherwise]
    ax, rows = axes(ax, 8, 0.62 * len(every) + 1.3), range(len(every))
    shares = np.array([(0, *(r.probability_range or [r.probability] * 2), 1) for r in every])
    edges = shares.T * [rule.coverage for rule in every]
    parts = zip(_COLOURS, edges[:-1], edges[1:], strict=True)
    drawn = {
        name: ax.barh(rows, right - left, left=left, color=_COLOURS[name])
        for name, left, right in parts
        if name != "in doubt" or rules.prior_lower is not None
    }
    verdicts = list(map(_verdict, rules.to_table()))
    ax.bar_label(drawn["negatives"], verdicts, padding=4, fontsize="small")
    ax.set_yticks(rows, list(map(_label, every)), fontsize="small")
    plain(*ax.get_yticklabels())
    room = 1 + 0.018 * max(map(len, verdicts))  # for the labels
    ax.set(xlim=(0, room * max(rule.coverage for rule in every)), ylim=(len(every) - 0.4, -0.6))
    ax.set_xticks([x for x in ax.get_xticks() if x <= min(1.001, ax.get_xlim()[1])])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    title = f"Prior {rules.prior:.0%}"
    if rules.prior_lower is not None:
        title += f" (plausibly {rules.prior_lower:.0%} to {rules.prior_upper:.0%})"
    ax.set(xlabel="coverage: the share of everyone", title=title)
    legend(ax, [Patch(color=_COLOURS[name]) for name in drawn], list(drawn))
    return ax


def _verdict(rule: Mapping[str, str | bool | float]) -> str:
    verdict = "positive" if rule["positive"] else "negative"
    precision = f"{rule['precision']:.0%}"
    if "precision_low" in rule:
        precision = f"{rule['precision_low']:.0%} to {rule['precision_high']:.0%}"
    elif rule.get("precision_is") == "at most":
        precision = f"at most {precision}"
    lift = f"\nlift {rule['lift']:.2f}" if "lift" in rule else ""
    return f"{verdict}, {precision} right{lift}"


def _label(rule: Rule) -> str:
    """A long rule has a line for each condition."""
    lines = [rule] if len(str(rule)) <= 40 else rule.conditions
    return "\nand ".join(wrapped(str(line), 56, 1) for line in lines)
