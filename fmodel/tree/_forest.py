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

from fmodel._engine import UNFIT, Predictive, Stack, law_at, mixed, stack
from fmodel._table import Column, Schema, Table, TableLike, read_like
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
    counted,
    probabilities_of,
)
from fmodel.core._batches import each, reals
from fmodel.core._support import ArrayValue, offers
from fmodel.tree._correction import Correction, means_at
from fmodel.tree._level import slices
from fmodel.tree._random_trees import Grove, Groves, Ranks, averages, leaf_means
from fmodel.tree._tree import lprs_under, required_labels

_CELLS = 2**23  # of the statistics that are merged at a time
_MOST_EDGES = 2**14


@dataclass(frozen=True, eq=False)
class Scale(ArrayValue):
    """How a column becomes ranks. Only their order counts, so no unit changes a forest."""

    column: str
    edges: Floats
    gap: int
    """The rank of a missing value."""
    ordered: bool

    def ranks(self, column: Column, known: int) -> Ranks:
        """A category that is not among the first ``known`` goes as a missing value does."""
        absent = column.missing | (column.coded and column.values >= known)
        found = self.edges.searchsorted(_numbers(column), "right") + 1
        return np.where(absent, self.gap, found).astype(np.uint16)


def _numbers(column: Column) -> Floats:
    return column.values.astype(np.float64) / (1000 if column.unit == "ns" else 1)


def scales_of(column: Column) -> list[Scale]:
    """Missing numbers have two scales, as the least and as the greatest. Unmet ones are median."""
    values, gappy = np.unique(_numbers(column)[~column.missing]), bool(column.missing.any())
    if len(values) + gappy < 2:
        return []
    with np.errstate(invalid="ignore"):
        middles = values[:-1] / 2 + values[1:] / 2
    edges = np.where(middles > values[:-1], middles, values[1:])[:: len(values) // _MOST_EDGES + 1]
    gaps = [0] if not column.ordered else [0, len(edges) + 2] if gappy else [len(edges) // 2 + 1]
    return [Scale(column.name, edges, gap, column.ordered) for gap in gaps]


def ranks_of(table: Table, scales: Sequence[Scale], schema: Schema) -> Ranks:
    """A row for each scale. A row of zeros stands in if there is none."""
    known = {feature.name: len(feature.levels) for feature in schema.features}
    columns = {column.name: column for column in table.columns}
    ranks = [scale.ranks(columns[scale.column], known[scale.column]) for scale in scales]
    return np.array(ranks or [np.zeros(len(table), np.uint16)], np.uint16)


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
    _scales: tuple[Scale, ...]
    _schema: Schema
    _targets: tuple[NDArray[Any], ...] = field(compare=False)
    """One array of the items, or else their columns."""
    _target_names: tuple[str, ...]
    _overall: Theta
    _correction: Correction
    _residual_groves: tuple[Grove, ...] = ()
    """Trees whose average of the ``_residuals`` says by how many sds to move a row's mean."""
    _residuals: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def n_trees(self) -> int:
        """How many trees it has."""
        return sum(len(grove.bags) for grove in self._groves)

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """The classes, in the model's order, which is that of the columns of ``predict_proba``."""
        return required_labels(self.model)

    def predict(self, features: TableLike) -> list[Theta]:
        """Each row's theta, as the merge of its leaves gives it."""
        return self._predicted(features)[0][:-1]

    def predict_mean(self, features: TableLike) -> Floats:
        """The mean target of each row; a matrix, if a target is a row."""
        return means_at(self.model, *self._predicted(features))[:-1]

    def predict_proba(self, features: TableLike) -> Floats:
        """For each row, the probability of each of ``labels``."""
        required_labels(self.model)
        if self._correction.kind == "classes":
            shares = self._averages(self._groves, self._shares, self._read(features))
        else:
            shares = probabilities_of(self.model, self.predict(features))
        return self._correction.chances(shares, probabilities_of(self.model, [self._overall]))

    def predict_label(self, features: TableLike) -> list[Hashable]:
        """The likeliest of ``labels`` for each row. Among equals it is the first."""
        labels = self.labels
        return [labels[best] for best in self.predict_proba(features).argmax(axis=1).tolist()]

    def predictive(self, features: TableLike) -> Predictive[Floats]:
        """The distribution of each row's target, with the spread that out-of-bag rows had."""
        if self._correction.kind != "classes":
            return Predictive(self._correction.law(self.model, *self._predicted(features)))
        labels: Any = self.labels
        sure = law_at(self.model, [self.model.mle(self.model.ss([x])) for x in labels])
        return Predictive(mixed(sure, np.arange(sure.size), self.predict_proba(features)))

    def log_predictive(self, features: TableLike, targets: Batch[X]) -> Floats:
        """The log-probability, or log-density, of each target under ``predictive``."""
        law = self.predictive(features)._law
        return lprs_under(law, self.model, self._target_names, features, targets)

    def lprs(self, features: TableLike, targets: Batch[X]) -> Floats:
        """The log-probability, or log-density, of each target under its row's theta."""
        law = law_at(self.model, self.predict(features))
        return lprs_under(law, self.model, self._target_names, features, targets)

    def _read(self, features: TableLike) -> Ranks:
        table = read_like(features, self._schema, {scale.column for scale in self._scales})
        return ranks_of(table, self._scales, self._schema)

    def _paths(self, groves: Groves, ranks: Ranks) -> Iterator[list[Any]]:
        """For a few rows at a time, their ``paths`` in each grove."""
        vote = 1 / sum(len(grove.bags) for grove in groves)
        for some in slices(ranks.shape[1], self.n_trees * (self.model.dof + 2), _CELLS):
            found = ((grove, grove.reached(ranks[:, some].copy())) for grove in groves)
            yield [grove.paths(leaves, np.full(leaves.shape, vote)) for grove, leaves in found]

    def _predicted(self, features: TableLike) -> tuple[list[Theta], Floats]:
        """Each row's theta and then that of all rows; and the shifts of their means."""
        ranks, second = self._read(features), self._residual_groves
        thetas = [t for paths in self._paths(self._groves, ranks) for t in self._thetas(paths)]
        shifts = self._averages(second, self._shifts, ranks) if second else np.zeros(len(thetas))
        return [*thetas, self._overall], np.append(shifts, 0.0)

    def _averages(self, groves: Groves, means: list[Any], ranks: Ranks) -> Floats:
        found = [averages(paths, means) for paths in self._paths(groves, ranks)]
        return np.concatenate([np.empty((0, means[0].shape[1])), *found])

    @cached_property
    def _shares(self) -> list[Any]:
        return leaf_means(self._groves, as_values(self._items, self.labels))

    @cached_property
    def _shifts(self) -> list[Any]:
        return leaf_means(self._residual_groves, as_values(self._residuals))

    @cached_property
    def _items(self) -> Any:
        return Rows(self._target_names, self._targets) if self._target_names else self._targets[0]

    def _weighted(self, entries: Stack[Theta, S], weights: Floats) -> Stack[Theta, S]:
        """If the model cannot take fractions, each is 1, and so a large leaf counts for more."""
        fades = offers(self.model, "stack") or isinstance(self.model, Scalable)
        return entries.weighted(weights if fades else np.ceil(weights))

    @cached_property
    def _leaves(self) -> list[tuple[Stack[Theta, S], Ints]]:
        """For each grove, the statistics of its leaves, and each node's place among them."""
        items, found = stack(self._items, self.model), []
        for shares in (grove.shares.tocoo() for grove in self._groves):
            rows, nodes, weights = (own[shares.data > 0] for own in (*shares.coords, shares.data))
            places = np.cumsum(np.bincount(nodes) > 0) - 1
            found.append((self._weighted(items[rows], weights).grouped(nodes), places))
        return found

    def _thetas(self, paths: Sequence[Any]) -> Iterator[Theta]:
        merges = (
            self._weighted(own[places.take(p.indices)], p.data).grouped(p.tocoo().row)
            for (own, places), p in zip(self._leaves, paths, strict=True)
        )
        found = reduce(add, merges).thetas()
        for i in range(len(found)):
            try:
                yield found[i]
            except UNFIT:  # the row's neighbours are too few, or too much alike
                yield self._overall

    def _check(self) -> None:
        """A damaged file must not send a row round a loop, or out of an array."""
        self.model.ss(self._items)
        known = {scale.column for scale in self._scales} <= set(self._schema.names)
        both = (self._groves, self._items), (self._residual_groves, self._residuals)
        fit = (g.fits(len(self._scales) or 1, len(rows)) for groves, rows in both for g in groves)
        if not (known and self._groves and all(fit)):
            raise ValueError("its trees are not trees of its columns and its rows")

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {score:.3g}" for name, score in self.out_of_bag.items())
        trees = counted(self.n_trees, "tree")
        return f"<Forest of {trees}{'; out of bag: ' * bool(scores)}{scores}>"


def as_values(items: Any, labels: Sequence[Hashable] = ()) -> Any:
    """A sparse row for each item: its label as a 1 among zeros, or else its number."""
    from scipy.sparse import csr_array, eye_array

    if not labels:
        return csr_array(reals(items)[:, None])
    places = {label: place for place, label in enumerate(labels)}
    return eye_array(len(labels), format="csr")[[places[x] for x in each(items)]]
