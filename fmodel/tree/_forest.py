"""A grown forest. A row's theta is estimated from the merge of the leaves that it falls in.

    theta(row) = mle(merge of ss(leaf) / n(leaf), over the trees)

So any model that can merge has a forest (Schlosser, Hothorn, Stauffer and Zeileis 2019).
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import UNFIT, Law, Predictive, Stack, law_at, mixed, stack
from fmodel._table import Schema, Table, TableLike, read_like
from fmodel.core import (
    Batch,
    Fitted,
    Floats,
    Ints,
    Rows,
    S,
    Scalable,
    Theta,
    X,
    in_order,
    means_of,
    present,
    probabilities_of,
    require_aligned,
    stands_for,
)
from fmodel.core._batches import each, reals, take
from fmodel.core._support import ArrayValue
from fmodel.tree._correction import Correction
from fmodel.tree._costs import slices
from fmodel.tree._input import one_each
from fmodel.tree._random_trees import Grove, Ranks, Scale
from fmodel.tree._tree import required_labels

_CELLS = 2**23  # of the statistics that are merged at a time


@dataclass(frozen=True, eq=False, repr=False)
class Forest(ArrayValue, Generic[X, Theta, S]):
    """What ``grow_forest`` returns. It keeps the targets, of which its leaves are made."""

    model: Fitted[X, Theta, S]
    """The model, calibrated on the targets."""
    gains: Mapping[str, float]
    """The nats that each column's splits gained in the average tree, the greatest first."""
    out_of_bag: Mapping[str, float]
    """Scores of rows under the trees that never saw them: the mean ``log_predictive``, and the
    ``accuracy`` for classes or the ``r2`` for numbers. It is empty if every tree saw every row."""
    skipped: int
    """How many rows the model skipped, because a target was missing."""
    _groves: tuple[Grove, ...]
    """The trees, in the batches in which they were grown."""
    _scales: tuple[Scale, ...]
    _schema: Schema
    _targets: tuple[NDArray[Any], ...] = field(compare=False)
    """One array of the items, or else their columns."""
    _target_names: tuple[str, ...]
    _overall: Theta
    _correction: Correction

    @property
    def n_trees(self) -> int:
        """How many trees it has."""
        return sum(grove.n_trees for grove in self._groves)

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """The classes, in the model's order, which is that of the columns of ``predict_proba``."""
        return required_labels(self.model)

    def predict(self, features: TableLike) -> list[Theta]:
        """Each row's theta, as the merge of its leaves gives it."""
        return self._thetas(self._ranks(features))

    def predict_mean(self, features: TableLike) -> Floats:
        """The mean target of each row; a matrix, if a target is a row."""
        return means_of(self.model, self.predict(features))

    def predict_proba(self, features: TableLike) -> Floats:
        """For each row, the probability of each of ``labels``."""
        required_labels(self.model)
        if self._correction.kind == "classes":
            shares = self._correction.weights(self._averages(self._ranks(features)))
            return shares @ probabilities_of(self.model, self._classes[0])
        chances = probabilities_of(self.model, [*self.predict(features), self._overall])
        return np.asarray(chances[:-1] + self._correction.strays * (chances[-1] - chances[:-1]))

    def predict_label(self, features: TableLike) -> list[Hashable]:
        """The likeliest of ``labels`` for each row. Among equals it is the first."""
        labels = self.labels
        return [labels[best] for best in self.predict_proba(features).argmax(axis=1).tolist()]

    def predictive(self, features: TableLike) -> Predictive[Floats]:
        """The distribution of each row's target, with the spread that out-of-bag rows had."""
        return Predictive(self._law(features))

    def log_predictive(self, features: TableLike, targets: Batch[X]) -> Floats:
        """The log-probability, or log-density, of each target under ``predictive``."""
        return self._scores(self._law(features), features, targets)

    def lprs(self, features: TableLike, targets: Batch[X]) -> Floats:
        """The log-probability, or log-density, of each target under its row's theta."""
        return self._scores(law_at(self.model, self.predict(features)), features, targets)

    def _law(self, features: TableLike) -> Law:
        if self._correction.kind != "classes":
            return self._correction.law(self.model, [*self.predict(features), self._overall])
        shares = self._correction.weights(self._averages(self._ranks(features)))
        return mixed(law_at(self.model, self._classes[0]), np.arange(shares.shape[1]), shares)

    def _scores(self, law: Law, features: TableLike, targets: Batch[X]) -> Floats:
        require_aligned(features=features, targets=targets)
        items = in_order(one_each(range(law.size), targets), self._target_names)
        self.model.ss(items)  # so that a bad item is named by its place
        found, rows = np.zeros(law.size), np.flatnonzero(present(self.model, items))
        found[rows] = law.lprs(rows, take(items, rows))
        return found

    def _ranks(self, features: TableLike) -> Ranks:
        table = read_like(features, self._schema, {scale.column for scale in self._scales})
        return ranks_of(table, self._scales, self._schema)

    @cached_property
    def _items(self) -> Any:
        return Rows(self._target_names, self._targets) if self._target_names else self._targets[0]

    @cached_property
    def _classes(self) -> tuple[list[Theta], Ints]:
        """A theta that is sure of each class, and then that of all rows; and each row's class."""
        seen = dict[Any, int]()
        codes = np.array([seen.setdefault(x, len(seen)) for x in each(self._items)])
        return [*(self.model.mle(self.model.ss([x])) for x in seen), self._overall], codes

    def _weighted(self, entries: Stack[Theta, S], weights: Floats) -> Stack[Theta, S]:
        """If the model cannot take fractions, each is 1, and so a large leaf counts for more."""
        fades = stands_for(self.model, "stack") or isinstance(self.model, Scalable)
        return entries.weighted(weights if fades else np.ceil(weights))

    @cached_property
    def _leaves(self) -> list[Stack[Theta, S]]:
        items = stack(self._items, self.model)
        return [self._weighted(items[g.rows], g.shares).grouped(g.owners) for g in self._groves]

    def _visits(
        self, ranks: Ranks, votes: Floats | None
    ) -> Iterator[list[tuple[Ints, Ints, Floats]]]:
        """For a few rows at a time and each grove: the rows, their leaves, and the trees' votes."""
        if votes is None:
            votes = np.broadcast_to(1.0, (self.n_trees, ranks.shape[1]))
        starts = np.cumsum([grove.n_trees for grove in self._groves[:-1]], dtype=int)
        for some in slices(ranks.shape[1], self.n_trees * (self.model.dof + 2), _CELLS):
            own, parts = ranks[:, some].copy(), np.split(votes[:, some], starts)
            yield [g.visited(own, part) for g, part in zip(self._groves, parts, strict=True)]

    def _thetas(self, ranks: Ranks, votes: Floats | None = None) -> list[Theta]:
        """``votes`` has the weight of each tree for each row."""
        thetas = list[Theta]()
        for visits in self._visits(ranks, votes):
            merges = (
                self._weighted(own[leaves], weights).grouped(rows)
                for own, (rows, leaves, weights) in zip(self._leaves, visits, strict=True)
            )
            found = reduce(add, merges).thetas()
            for i in range(len(found)):
                try:
                    thetas.append(found[i])
                except UNFIT:  # the row's neighbours are too few, or too much alike
                    thetas.append(self._overall)
        return thetas

    @cached_property
    def _values(self) -> Any:
        """A sparse row for each target: its class as a 1 among zeros, or else its number."""
        if self._correction.kind == "classes":
            codes = self._classes[1]
            return _sparse(np.arange(len(codes)), codes, np.ones(len(codes)), codes.max() + 1)
        numbers = reals(self._items)
        return _sparse(np.arange(len(numbers)), np.zeros(len(numbers), int), numbers, 1)

    @cached_property
    def _leaf_values(self) -> list[Any]:
        size = len(self._items)
        return [_sparse(g.owners, g.rows, g.shares, size) @ self._values for g in self._groves]

    def _averages(self, ranks: Ranks, votes: Floats | None = None) -> Floats:
        """Each row's average of the ``_values``, which is far quicker to find than its theta."""
        found: list[Any] = [np.empty((0, self._values.shape[1]))]
        for visits in self._visits(ranks, votes):
            pairs = zip(visits, self._leaf_values, strict=True)
            found.append(sum((_sparse(*v, own.shape[0]) @ own).toarray() for v, own in pairs))
        totals = self.n_trees if votes is None else votes.sum(axis=0)[:, None]
        return np.asarray(np.concatenate(found) / totals)

    def _check(self) -> None:
        """A damaged file must not send a row round a loop, or out of an array."""
        self.model.ss(self._items)
        known = {scale.column for scale in self._scales} <= set(self._schema.names)
        sizes = max(len(self._scales), 1), len(self._items)
        if not (known and self._groves and all(grove.fits(*sizes) for grove in self._groves)):
            raise ValueError("its trees are not trees of its columns and its rows")

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {score:.3g}" for name, score in self.out_of_bag.items())
        trees = f"{self.n_trees:,} tree{'s' * (self.n_trees != 1)}"
        return f"<Forest of {trees}{'; out of bag: ' * bool(scores)}{scores}>"


def ranks_of(table: Table, scales: Sequence[Scale], schema: Schema) -> Ranks:
    """A row for each scale. A row of zeros stands in if there is none."""
    known = {feature.name: len(feature.levels) for feature in schema.features}
    columns = {column.name: column for column in table.columns}
    ranks = [scale.ranks(columns[scale.column], known[scale.column]) for scale in scales]
    return np.array(ranks or [np.zeros(len(table), np.uint16)], np.uint16)


def _sparse(rows: NDArray[Any], columns: NDArray[Any], cells: Floats, width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((cells, (rows, columns)), (rows.max() + 1, width))
