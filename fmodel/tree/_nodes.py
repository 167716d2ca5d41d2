"""The nodes of a tree: how they are made from a pruned tree, and how they are written out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Generic, TypeAlias

from fmodel._table import (
    Column,
    Condition,
    Dialect,
    IsMissing,
    OneOf,
    check_dialect,
    sql_all,
    threshold_between,
)
from fmodel.core import Estimator, Floats, Ints, S, Theta
from fmodel.core._display import named_brief, named_parameters
from fmodel.tree._levels import PrunedTree, as_count


@dataclass(frozen=True)
class Leaf(Generic[Theta, S]):
    """The estimate from the ``n`` rows that reached a leaf, and their exact statistic."""

    depth: int
    n: float
    """The rows, or their total weight. A whole number is an ``int``."""
    theta: Theta
    ss: S
    _alike: bool = field(default=False, repr=False, compare=False)
    """Whether its targets were all the same."""


@dataclass(frozen=True)
class Branch:
    """Rows go on to ``tree.nodes[yes]`` if the condition holds, and else to ``tree.nodes[no]``."""

    depth: int
    n: float
    condition: Condition
    yes: int
    no: int
    gaps: float
    """How many of the ``n`` rows had a missing value in the condition's column."""
    gain: float = field(compare=False)
    """The nats by which its two sides, as leaves, cost less than it does."""

    @property
    def labels(self) -> tuple[str, str]:
        """The ways to ``yes`` and ``no``, in words. They name missing values if there were some."""
        yes, no = (
            str(way if self.gaps or isinstance(way, IsMissing) else replace(way, or_missing=False))
            for way in (self.condition, ~self.condition)
        )
        return yes, no


Node: TypeAlias = Branch | Leaf[Theta, S]


HEADER = ("where", "n", "leaf", "theta")
_DEEPEST_INDENT = 24


def lines(
    nodes: Sequence[Node[Theta, S]], model: object, names: Sequence[str]
) -> list[tuple[object, ...]]:
    """A line for each node, under the condition that leads to it."""
    labels, numbers, found = {0: "all rows"}, count(), list[tuple[object, ...]]()
    for i, node in enumerate(nodes):
        where = _indent(node.depth) + labels.pop(i)
        if isinstance(node, Leaf):
            found.append((where, node.n, next(numbers), named_brief(model, node.theta, names)))
            continue
        labels[node.yes], labels[node.no] = node.labels
        if i:
            found.append((where, node.n, None, None))
    return found


def records(
    nodes: Sequence[Node[Theta, S]], model: object, names: Sequence[str]
) -> Iterator[dict[str, object]]:
    """A record for each leaf."""
    ways: dict[int, tuple[str, ...]] = {0: ()}
    numbers = count()
    for i, node in enumerate(nodes):
        way = ways.pop(i)
        if isinstance(node, Branch):
            ways[node.yes], ways[node.no] = ((*way, label) for label in node.labels)
            continue
        terms = (f"({s})" if s.endswith(" or missing") and len(way) > 1 else s for s in way)
        where = " and ".join(terms) or "all rows"
        record = {"leaf": next(numbers), "where": where, "n": node.n, "depth": node.depth}
        for name, value in named_parameters(model, node.theta, names):
            record[f"theta.{name}" if name in record else name] = value
        yield record


def sql(nodes: Sequence[Node[Theta, S]], dialect: Dialect) -> str:
    """One flat ``CASE``, since databases limit nesting.

    A leaf needs only the conditions that hold on its way: the earlier leaves took the other rows.
    """
    check_dialect(dialect)
    ways: dict[int, tuple[Condition, ...]] = {0: ()}
    cases: list[str] = []
    for i, node in enumerate(nodes[:-1]):
        way = ways.pop(i)
        if isinstance(node, Branch):
            ways[node.yes], ways[node.no] = (*way, node.condition), way
        else:
            cases.append(f"WHEN {sql_all(way, dialect)} THEN {len(cases)}")
    return f"CASE {' '.join(cases)} ELSE {len(cases)} END" if cases else "0"


def _indent(depth: int) -> str:
    deep = depth > _DEEPEST_INDENT
    return "| " * (min(depth, _DEEPEST_INDENT) - 1) + (f"[depth {depth}] " if deep else "")


def nodes_of(
    tree: PrunedTree,
    columns: Sequence[Column],
    weights: Floats | None,
    statistics: Mapping[int, S],
    estimator: Estimator[Theta, S],
) -> tuple[Node[Theta, S], ...]:
    """The nodes, in the order in which they print. ``statistics`` goes by the start of a span."""
    incomplete = [bool(column.missing.any()) for column in columns]

    def size(rows: Ints) -> float:
        return len(rows) if weights is None else as_count(math.fsum(weights[rows].tolist()))

    def rows_of(node: int) -> Ints:
        start, stop = tree.spans[node]
        return tree.rows[start:stop]

    nodes: list[Leaf[Theta, S] | partial[Branch]] = []
    waiting = [(0, 0, 0)]  # a node, its depth, and the place of its parent
    last_child: dict[int, int] = {}  # which is a branch's no side, once all are made
    while waiting:
        node, depth, parent = waiting.pop()
        last_child[parent] = place = len(nodes)
        n, (yes, no) = size(rows_of(node)), tree.children[node]
        if not yes:
            s = statistics[tree.spans[node][0]]
            nodes.append(Leaf(depth, n, estimator(s), s, tree.alike[node]))
            continue
        column, sides = columns[tree.columns[node]], [rows_of(yes), rows_of(no)]
        sizes, absent = list(map(size, sides)), [0.0, 0.0]
        if incomplete[tree.columns[node]]:
            absent = [size(own[column.missing[own]]) for own in sides]
            sides = [own[~column.missing[own]] for own in sides]
        if not column.ordered and sizes[0] > sizes[1]:  # so that the lesser side is named
            yes, no, sides, absent = no, yes, sides[::-1], absent[::-1]
        with_missing = absent[0] > 0 if any(absent) else column.ordered and sizes[0] >= sizes[1]
        condition = _condition(column, sides[0], sides[1], with_missing)
        gaps, gain = as_count(sum(absent)), tree.gains[node]
        nodes.append(partial(Branch, depth, n, condition, place + 1, gaps=gaps, gain=gain))
        waiting += (no, depth + 1, place), (yes, depth + 1, place)
    return tuple(n if isinstance(n, Leaf) else n(last_child[i]) for i, n in enumerate(nodes))


def _condition(column: Column, yes: Ints, no: Ints, with_missing: bool) -> Condition:
    """The condition that holds for the ``yes`` rows and not for ``no``. Both have values."""
    values = column.values.take(yes)
    if not len(values):
        return IsMissing(column.name)
    if column.ordered:
        low, high = values.max(), column.values.take(no).min()
        return threshold_between(column, low, high, above=False, or_missing=with_missing)
    levels = tuple(column.levels[code] for code in sorted(set(values.tolist())))
    return OneOf(column.name, levels, or_missing=with_missing)
