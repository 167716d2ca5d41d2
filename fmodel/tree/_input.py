"""The rows that a tree learns from, and what is doubtful about them."""

import math
from collections.abc import Sized
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fmodel._table import (
    Schema,
    Table,
    TableLike,
    empty_column,
    never_repeats,
    read_table,
    warnings_about,
)
from fmodel.core import (
    Batch,
    DataError,
    Floats,
    Ints,
    Real,
    S,
    Summary,
    X,
    bound,
    calibrate,
    prepared,
    present,
    require_aligned,
    show,
    warn,
    width_of,
)
from fmodel.core._batches import Items, as_items, as_weights, take, warn_of_lost_cells
from fmodel.models.combinators import without_blanks
from fmodel.tree._level import as_count

M = TypeVar("M", bound=Summary[Any, Any])

_MOST_WEIGHT = 1e14  # past this, a double cannot hold a cost to within a nat


class Examples(NamedTuple, Generic[X]):
    table: Table
    items: Items[X]
    weights: Floats | None

    @property
    def counts(self) -> Floats:
        return np.ones(len(self.table)) if self.weights is None else self.weights

    def weight_of(self, rows: Ints) -> float:
        """Their total weight, which is an ``int`` if it is whole."""
        return len(rows) if self.weights is None else as_count(math.fsum(self.weights[rows]))


def read(
    features: TableLike, targets: Batch[X], model: M, weights: Batch[Real] | None
) -> tuple[Examples[X], M, Schema, tuple[str, ...], int]:
    """The rows that count, the calibrated model, the columns of both sides, and the skipped."""
    require_aligned(features=features, targets=targets, weights=weights)
    table = read_table(features)
    targets, names = bound(one_each(table, targets), model)
    counts = None if weights is None else _checked_weights(weights, len(table))
    given = Examples(table, prepared(model, targets), counts)
    model = calibrate(without_blanks(model, given.items), given.items, given.counts)
    examples, skipped = _usable(given, targets, model)
    return examples, model, table.schema, names, skipped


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


def _checked_weights(weights: Batch[Real], size: int) -> Floats:
    counts = as_weights(weights, size)
    if (total := sum(counts.tolist())) > _MOST_WEIGHT:
        raise DataError(
            f"the weights sum to {total:.3g}, and the limit is {_MOST_WEIGHT:.0e}: a weight is how "
            "many times its row counts, so scale them down"
        )
    # Weights that add up to less than two rows can only be meant as shares.
    return counts / total * np.count_nonzero(counts) if 0 < total < 2 else counts


def _usable(
    examples: Examples[X], targets: Items[X], model: Summary[X, S]
) -> tuple[Examples[X], int]:
    """The rows that count, and how many others the model skips. ``targets`` are as given."""
    table, items, weights = examples
    counted = np.ones(len(table), np.bool_) if weights is None else weights > 0
    kept = counted & present(model, items)
    if not len(table) or not table.columns:
        lack = "features" if len(table) else "rows"
        raise DataError(f"there are no {lack}; a tree needs a feature, and a row with a target")
    if not kept.any():
        fault = "there are no targets but gaps" if counted.any() else "every weight is 0"
        raise DataError(f"{fault}; a tree needs a row that counts")
    skipped = counted & ~kept
    warn_of_lost_cells(targets, width_of(model), skipped)
    if not kept.all():
        table, items = table.take(kept), take(items, np.flatnonzero(kept))
        weights = None if weights is None else weights[kept]
    # A row with a target is no blank line, even if all its features are missing.
    blank = np.logical_and.reduce([column.missing for column in table.columns])
    for message in warnings_about((table.take(~blank) if blank.any() else table).columns):
        warn(message)
    return Examples(_without_identifiers(table, weights), items, weights), int(skipped.sum())


def _without_identifiers(table: Table, weights: Floats | None) -> Table:
    """Empty the columns whose categories never repeat: a set of them could fit any targets."""
    repeated = np.zeros(len(table), np.bool_) if weights is None else weights >= 2
    names = [
        column.name
        for column in table.columns
        if column.kind == "category" and never_repeats(column) and column.missing[repeated].all()
    ]
    if names:
        warn(
            f"left out as identifiers, since their values never repeat: {show(names)[1:-1]}; "
            "drop them from the features, or convert them if they are numbers or dates"
        )
    columns = (empty_column(c.name, len(table)) if c.name in names else c for c in table.columns)
    return replace(table, columns=tuple(columns))
