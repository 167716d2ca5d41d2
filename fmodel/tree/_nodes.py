"""The nodes of a tree, and how they are written out: as an outline, as records and as SQL."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Generic, TypeAlias

from fmodel._table import Condition, Dialect, IsMissing, check_dialect, sql_all
from fmodel.core import S, Theta
from fmodel.core._display import named_brief, named_parameters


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
) -> Iterator[tuple[object, ...]]:
    """A line for each node, under the condition that leads to it."""
    labels, leaves = {0: "all rows"}, 0
    for i, node in enumerate(nodes):
        where = _indent(node.depth) + labels.pop(i)
        if isinstance(node, Leaf):
            yield where, node.n, leaves, named_brief(model, node.theta, names)
            leaves += 1
            continue
        labels[node.yes], labels[node.no] = node.labels
        if i:
            yield where, node.n, None, None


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
