"""A tree as the lines of a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass

import numpy as np

from fmodel.core._display import cell
from fmodel.core._types import S, Theta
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


def brief(theta: object, nested: bool = False) -> str:
    """Any theta on one line, with its numbers to four digits."""
    if isinstance(theta, np.ndarray):
        return brief(theta.tolist(), nested)
    if is_dataclass(theta):
        theta = {f.name: getattr(theta, f.name) for f in fields(theta) if f.repr}
    elif isinstance(theta, tuple) and hasattr(theta, "_fields"):
        theta = dict(zip(theta._fields, theta, strict=True))
    if isinstance(theta, Mapping):
        text = ", ".join(f"{key}: {brief(value, True)}" for key, value in theta.items())
    elif isinstance(theta, tuple | list):
        text = ", ".join(brief(value, True) for value in theta)
    else:
        return cell(theta)
    return f"({text})" if nested else text
