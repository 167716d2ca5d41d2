"""A tree as the lines of a table."""

from collections.abc import Iterator, Sequence

from fmodel.core import S, Theta
from fmodel.core._display import brief
from fmodel.tree._nodes import Leaf, Node

HEADER = ("where", "n", "leaf", "theta")
_DEEPEST_INDENT = 24


def lines(nodes: Sequence[Node[Theta, S]]) -> Iterator[tuple[object, ...]]:
    """A line for each node, under the condition that leads to it."""
    labels, leaves = {0: "all rows"}, 0
    for i, node in enumerate(nodes):
        where = _indent(node.depth) + labels.pop(i)
        if isinstance(node, Leaf):
            yield where, node.n, leaves, brief(node.theta)
            leaves += 1
            continue
        labels[node.yes], labels[node.no] = node.labels
        if i:
            yield where, node.n, None, None


def _indent(depth: int) -> str:
    deep = depth > _DEEPEST_INDENT
    return "| " * (min(depth, _DEEPEST_INDENT) - 1) + (f"[depth {depth}] " if deep else "")
