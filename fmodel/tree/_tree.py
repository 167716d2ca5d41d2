"""A grown tree: what it predicts, and how it reads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic

import numpy as np

from fmodel._table import Condition, Schema, Table, TableLike, read_like
from fmodel.core import (
    Batch,
    DataError,
    Estimable,
    Family,
    Floats,
    Ints,
    ItemError,
    S,
    Theta,
    X,
    show,
)
from fmodel.core._batches import Items, as_items, each, take
from fmodel.core._display import html_table, text_table
from fmodel.core._support import FrozenMap, whole_number
from fmodel.tree import _text
from fmodel.tree._nodes import Branch, Leaf, Node

_NOTEBOOK_LINES = 200


@dataclass(frozen=True, repr=False)
class Tree(Generic[X, Theta, S]):
    """What ``grow_tree`` returns.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> from fmodel.tree import grow_tree
    >>> days = {"sky": ["sun", "rain", "sun", "fog", "sun", "rain"]}
    >>> print(run(grow_tree(days, [12, 1, 9, 2, 12, 0], Poisson())))
    Tree of 2 leaves and depth 1, from 6 rows
    where                   n  leaf  theta
    sky in {fog, rain}      3     0      1
    sky not in {fog, rain}  3     1     11
    """

    nodes: tuple[Node[Theta, S], ...]
    """The root first, and each branch before all of its ``yes`` side and then its ``no`` side."""
    cost: float
    """What the criterion made least: the nats of the leaves, plus the price of each split."""
    model: Estimable[X, Theta, S]
    """The model, calibrated on the targets."""
    _schema: Schema = field(repr=False)

    @cached_property
    def leaves(self) -> tuple[Leaf[Theta, S], ...]:
        """The leaves, in the order in which they print."""
        return tuple(node for node in self.nodes if isinstance(node, Leaf))

    @property
    def depth(self) -> int:
        """The most conditions on the way to a leaf."""
        return max(leaf.depth for leaf in self.leaves)

    @property
    def gains(self) -> Mapping[str, float]:
        """The nats gained by the splits on each column that the tree uses, the greatest first."""
        totals: defaultdict[str, float] = defaultdict(float)
        for node in self.nodes:
            if isinstance(node, Branch):
                totals[node.condition.column] += node.gain
        return FrozenMap(sorted(totals.items(), key=lambda pair: -pair[1]))

    def predict(self, features: TableLike) -> list[Theta]:
        """The theta of each row's leaf."""
        thetas = [leaf.theta for leaf in self.leaves]
        return [thetas[leaf] for leaf in self.leaf_of(features).tolist()]

    def leaf_of(self, features: TableLike) -> Ints:
        """For each row, the position of its leaf in ``leaves``."""
        table = self._read(features)
        found = np.empty(len(table), np.int64)
        for leaf, rows in enumerate(self._routed(table)):
            found[rows] = leaf
        return found

    def lprs(self, features: TableLike, targets: Batch[X]) -> Floats:
        """The log-probability, or log-density, of each target under the theta of its row's leaf."""
        table = self._read(features)
        items = one_each(table, targets)
        found = np.empty(len(table))
        for leaf, rows in zip(self.leaves, self._routed(table), strict=True):
            try:
                found[rows] = self._lprs(leaf.theta, take(items, rows)) if len(rows) else 0.0
            except ItemError as error:
                raise error.at(int(rows[error.index])) from None
        return found

    def path(self, leaf: int) -> tuple[Condition, ...]:
        """The conditions, from the root down, that all hold for just the rows of this leaf."""
        number = whole_number("leaf", leaf, least=0, most=len(self.leaves) - 1)
        goal = [i for i, node in enumerate(self.nodes) if isinstance(node, Leaf)][number]
        node, conditions = self.nodes[0], []
        while isinstance(node, Branch):
            conditions.append(node.condition if goal < node.no else ~node.condition)
            node = self.nodes[node.yes if goal < node.no else node.no]
        return tuple(conditions)

    def _lprs(self, theta: Theta, xs: Items[X]) -> Floats:
        if isinstance(self.model, Family):
            return self.model.lprs(theta, xs)
        lprs: list[float] = []
        try:
            lprs.extend(self.model.lpr(theta, x) for x in each(xs))
        except ItemError as error:
            raise error.at(len(lprs)) from None
        return np.array(lprs)

    def _read(self, features: TableLike) -> Table:
        used = {node.condition.column for node in self.nodes if isinstance(node, Branch)}
        return read_like(features, self._schema, used)

    def _routed(self, table: Table) -> Iterator[Ints]:
        """The rows of each leaf in turn."""
        columns = {column.name: column for column in table.columns}
        waiting = [np.arange(len(table))]
        for node in self.nodes:
            rows = waiting.pop()
            if isinstance(node, Leaf):
                yield rows
            elif not len(rows):
                waiting += rows, rows
            else:
                holds = node.condition.holds(columns[node.condition.column].take(rows))
                waiting += rows.compress(~holds), rows.compress(holds)

    def _title(self) -> str:
        leaves = "1 leaf" if len(self.leaves) == 1 else f"{len(self.leaves):,} leaves"
        rows = "1 row" if self.nodes[0].n == 1 else f"{self.nodes[0].n:,} rows"
        return f"Tree of {leaves} and depth {self.depth:,}, from {rows}"

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def __str__(self) -> str:
        return f"{self._title()}\n{text_table(_text.HEADER, list(_text.lines(self.nodes)))}"

    def _repr_html_(self) -> str:
        lines = list(_text.lines(self.nodes))
        more = len(lines) - _NOTEBOOK_LINES
        notes = [f"{more:,} more lines; print the tree to see them all."] if more > 0 else []
        return html_table(_text.HEADER, lines[:_NOTEBOOK_LINES], caption=self._title(), notes=notes)


def one_each(features: Sized, targets: Batch[X]) -> Items[X]:
    """The targets, of which there must be one for each row."""
    if isinstance(targets, str):
        raise DataError(
            f"the targets are the text {show(targets)}; pass the column itself, as "
            f"table[{show(targets)}], and leave it out of the features"
        )
    if len(features) != len(items := as_items(targets)):
        raise DataError(
            f"there are {len(features):,} rows of features but {len(items):,} targets; "
            "give one target a row"
        )
    return items
