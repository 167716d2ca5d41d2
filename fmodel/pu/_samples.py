"""The two samples: split from a marked table, read as one, and cleared of useless columns."""

import re
from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fmodel._table import (
    ENOUGH,
    Column,
    Level,
    Table,
    TableLike,
    never_repeats,
    read_labels,
    read_stacked,
    warnings_about,
)
from fmodel.core import Bools, DataError, Ints, LimitError, fallible, show
from fmodel.core._batches import as_frame, as_items, is_frame, is_row, is_sparse, take

T = TypeVar("T", bound=Sized)

MOST_COLUMNS = 1000
SEARCH_ROWS = 24_000  # a step of a chain takes time in proportion to the rows that it sees
SEARCH_CELLS = 1_000_000  # and to the columns, so a wide table is thinned further
LEAST_SEARCH_ROWS = 3000  # but never below this

_FEW = 5  # fewer positives may well have a value to themselves by chance
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|key|index|idx|nr|no|row)\.?|unnamed: 0|)|.*[a-z]I[Dd]")

_YES = (1, "1", "true", "t", "yes", "y", "x")
_NO = (0, -1, "0", "-1", "false", "f", "no", "n", "")


@fallible
def split_marked(table: T, column: str | int, *, mark: Level | None = None) -> tuple[T, T]:
    """The marked rows, and **all** the rows, both without the column that holds the marks.

    The marked rows stay among the unlabeled ones, which must be a sample of everyone. A mark is
    true, 1, "yes" or "x", unless ``mark`` names another value; case and outer spaces do not
    count. An empty cell is no mark. The column of an array or of a list of rows is given by its
    position.

    >>> from fmodel import run
    >>> run(split_marked({"age": [31, 64, 70], "asked": [None, True, False]}, "asked"))
    ({'age': [64]}, {'age': [31, 64, 70]})
    """
    position, labels = read_labels(table, column)
    marked = _marks(labels, mark)
    if not len(marked):
        raise DataError("the table has no rows; it needs some")
    if marked.all() or not marked.any():
        raise DataError(
            f"{'every' if marked.any() else 'no'} row is marked in column {show(column)}, which "
            f"holds {show(list(labels.levels))}; some rows must be marked, and some not"
        )
    return cast("tuple[T, T]", _parted(table, position, labels.name, marked))


def _marks(labels: Column, mark: Level | None) -> Bools:
    levels = list(map(_folded, labels.levels))
    if mark is None and (odd := [x for x in levels if x not in _YES + _NO]):
        level = levels.index(odd[0])
        raise DataError(
            f"column {show(labels.name)} holds {show(labels.levels[level])} at index "
            f"{np.argmax(labels.values == level)}, which is neither a yes nor a no; "
            "name the value that marks a positive with mark="
        )
    wanted = _YES if mark is None else (_folded(mark),)
    marked: Bools = np.array([*(x in wanted for x in levels), False])[labels.values]
    return marked


def _folded(level: Level) -> Level:
    return level.strip().casefold() if isinstance(level, str) else level


def _parted(table: Any, position: int, name: str, marked: Bools) -> tuple[object, object]:
    """Both parts in the container that the table came in."""
    rows = np.flatnonzero(marked)
    if is_frame(table):
        frame = as_frame(table)
        frame = frame.drop([frame.columns[position]])
        return frame[rows].to_native(), frame.to_native()
    if is_sparse(table):
        matrix = table.tocsr()[:, np.flatnonzero(np.arange(table.shape[1]) != position)]
        return matrix[rows].asformat(table.format), matrix.asformat(table.format)
    if isinstance(table, Mapping):
        rest = {key: cells for key, cells in table.items() if str(key) != name}
        return {key: take(as_items(cells), rows) for key, cells in rest.items()}, rest
    if isinstance(table, np.ndarray) and (table.ndim == 2 or table.dtype.names):
        fields = [field for field in table.dtype.names or () if field != name]
        array = table[fields] if fields else table[:, np.arange(table.shape[1]) != position]
        return array[rows], array
    everyone = [_without(row, position, name) for row in table]
    return take(everyone, rows), everyone


def _without(row: Any, position: int, name: str) -> object:
    if not is_row(row):
        raise DataError("the marks are the table's only column; it needs others to learn from")
    if isinstance(row, Mapping) or hasattr(row, "_asdict"):
        cells = row if isinstance(row, Mapping) else row._asdict()
        return {key: cell for key, cell in cells.items() if str(key) != name}
    return tuple(cell for j, cell in enumerate(row) if j != position)


@dataclass(frozen=True, eq=False)
class Samples:
    """The first ``marked`` rows of the table are the positives, and the rest are unlabeled."""

    table: Table
    marked: int

    @property
    def unlabeled(self) -> int:
        return len(self.table) - self.marked

    @property
    def is_marked(self) -> Bools:
        return np.arange(len(self.table)) < self.marked

    @property
    def ratio(self) -> float:
        return self.marked / self.unlabeled

    def certain_share(self) -> float:
        """The share of the unlabeled rows that are surely positive, since they are the marked rows.

        The samples are one table if every positive is among the unlabeled rows, and most of them
        just once. Separate samples share rows only where rows repeat, and make nothing certain.
        """
        positives, everyone = np.split(_hashes(self.table), [self.marked])
        rows, counts = np.unique(positives, return_counts=True)
        everyone.sort()
        copies = everyone.searchsorted(rows, "right") - everyone.searchsorted(rows, "left")
        one_table = (copies >= counts).all() and 2 * np.sum(copies == 1) > self.marked
        return self.ratio if one_table and self.ratio < 1 else 0.0

    def thinned(self, rng: np.random.Generator) -> "Samples":
        """As many rows as a search can afford. Each sample has a claim to a part of them."""
        affordable = SEARCH_CELLS // max(1, len(self.table.columns))
        budget = min(SEARCH_ROWS, max(LEAST_SEARCH_ROWS, affordable))
        if len(self.table) <= budget:
            return self
        marked = min(self.marked, max(budget // 3, budget - self.unlabeled))
        above = rng.choice(self.marked, marked, replace=False)
        below = self.marked + rng.choice(self.unlabeled, budget - marked, replace=False)
        return Samples(self.table.take(np.sort(np.concatenate([above, below]))), marked)


def _hashes(table: Table) -> NDArray[np.uint64]:
    """A number for each row, which only equal rows share."""
    hashes = np.zeros(len(table), np.uint64)
    for column in table.columns:
        cells = column.ranked()[1] if column.values.dtype == object else column.values
        hashes ^= cells.astype(np.float64).view(np.uint64) + column.missing
        hashes = (hashes ^ (hashes >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return hashes


def read_samples(positives: TableLike, unlabeled: TableLike) -> tuple[Samples, tuple[str, ...]]:
    """The samples, and warnings about them."""
    table, marked = read_stacked(positives, unlabeled, ("`positives`", "`unlabeled`"))
    if len(table.columns) > MOST_COLUMNS:
        raise LimitError(
            f"the tables have {len(table.columns):,} columns, and the limit is {MOST_COLUMNS:,}; "
            "choose those that may matter"
        )
    if all(column.missing.all() for column in table.columns):
        raise DataError("every cell of both tables is empty; check how they were read")
    samples = Samples(table, marked)
    mistakes = *_split_by_mark(positives, unlabeled), *_mark_left_in(samples)
    return samples, (*warnings_about(table.columns), *mistakes)


def _split_by_mark(positives: object, unlabeled: object) -> Iterator[str]:
    """Two pandas frames whose row numbers interleave, and add up to a whole table."""
    a, b = (np.asarray(getattr(table, "index", None)) for table in (positives, unlabeled))
    if a.dtype.kind == b.dtype.kind == "i" and a.min() < b.max() and b.min() < a.max():
        whole = np.array_equal(np.sort(np.concatenate([a, b])), np.arange(len(a) + len(b)))
        if whole and (np.diff(b) > 0).all():
            yield (
                "`unlabeled` looks like the unmarked rows of one table, but it must be a sample of "
                "everyone, or the prior comes out too low; use split_marked(table, column)"
            )


def _mark_left_in(samples: Samples) -> Iterator[str]:
    """One column of several picks from the unlabeled rows just those that are the positives."""
    columns, marked = samples.table.columns, samples.marked
    if len(columns) < 2 or not _FEW <= marked < samples.unlabeled:
        return
    for column in columns:
        picked = marked + np.flatnonzero(_like_the_positives(column, marked))
        if len(picked) == marked and all(_same_cells(c, slice(marked), picked) for c in columns):
            yield (
                f"column {show(column.name)} alone picks out exactly the {marked:,} positives, so "
                "nobody else will be found; if it records the mark, drop it or use split_marked"
            )
            return


def _like_the_positives(column: Column, marked: int) -> Bools:
    """The unlabeled rows with the positives' one value; or with any value, if they have several."""
    if column.missing[:marked].any():
        return np.zeros(0, np.bool_)
    filled, first = ~column.missing[marked:], column.values[0]
    one_value = (column.values[:marked] == first).all()
    return filled & (column.values[marked:] == first) if one_value else filled


def _same_cells(column: Column, these: slice, those: Ints) -> bool:
    return np.array_equal(np.sort(column.values[these]), np.sort(column.values[those]))


def informative(samples: Samples) -> tuple[Samples, tuple[str, ...]]:
    """The samples without their constant columns and their identifiers, and a note of each kind."""
    columns = samples.table.columns
    constant = [c.name for c in columns if _is_constant(c)]
    identifiers = [c.name for c in columns if _is_identifier(c, samples)]
    kept = tuple(c for c in columns if c.name not in {*constant, *identifiers})
    notes = tuple(
        f"left out as {what}: {show(names)[1:-1]}"
        for what, names in (("constant", constant), ("identifiers", identifiers))
        if names
    )
    return Samples(replace(samples.table, columns=kept), samples.marked), notes


def _is_constant(column: Column) -> bool:
    return bool((column.values == column.values[0]).all() and np.ptp(column.missing * 1) == 0)


def _is_identifier(column: Column, samples: Samples) -> bool:
    """No value comes twice in a sample, and the values are text, or numbers that only count.

    A number that only counts is named like an identifier, or numbers the rows of each sample.
    """
    if column.kind not in ("number", "category") or samples.unlabeled < ENOUGH:
        return False
    whole = column.values.dtype.kind != "f" or (column.values == np.floor(column.values)).all()
    if column.missing.any() or not whole:
        return False
    if column.kind == "number" and not _IDENTIFIER.fullmatch(column.name):
        a, b = parts = np.split(column.values, [samples.marked])
        counts = all((part[1:] == part[:-1] + 1).all() for part in parts)
        apart = a[0] > b[-1] or b[0] > a[-1]  # which positives drawn from everyone cannot be
        return bool(counts and (apart or (a[0] == b[0] and len(samples.table.columns) > 1)))
    halves = slice(samples.marked), slice(samples.marked, None)
    return all(never_repeats(column.take(half), least=1) for half in halves)
