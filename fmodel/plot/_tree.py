"""A tree, from its root on the left to its leaves on the right."""

from matplotlib.axes import Axes

from fmodel.core import S, Theta, X
from fmodel.core._display import named_brief
from fmodel.core._support import whole_number
from fmodel.plot._axes import GREY, axes, plain, require_result, wrapped
from fmodel.tree import Branch, Leaf, Tree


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
        text = f"{round(node.n, 1):,} {'row' if node.n == 1 else 'rows'}\n{theta}"
        plain(ax.text(node.depth + 0.03, heights[i], text, va="center", size=8, bbox=box))
    ax.set(xlim=(-0.1, depth + 1.7), ylim=(0.4 - len(ends), 0.7))
    ax.set_axis_off()
    return ax
