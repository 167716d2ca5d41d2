"""From binned columns to numbered literals, each with the set of rows on which it holds."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fmodel._table import Condition, Table
from fmodel.core import Bools, Floats, Ints
from fmodel.pu._literals import Binned, Spans, binned

Words = NDArray[np.uint64]
"""Sets of rows, 64 rows to a word."""


@dataclass(frozen=True, eq=False)
class Space:
    """The rows and the literals. Marked rows fill the first ``split`` words, and the others follow.

    Literals are grouped by form, and forms by column; ``first_form`` and ``first_literal`` say
    where each group starts. Columns with the same forms are of one *domain*, and a form has the
    same *tag* in all of them.
    """

    split: int
    active: Words  # the rows that count
    bins: NDArray[np.uint32]  # row, column -> bin, numbered through all columns
    truth: Words  # literal -> rows
    spans: Ints  # literal -> two ranges of bins
    form: Ints  # literal -> form
    first_literal: Ints
    weight: Floats  # form -> base probability in its column
    tag: Ints  # form -> tag
    column: Ints  # form -> column
    first_form: Ints
    domain: Ints  # column -> domain


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The numbered literals of a table, and the part of a ``Space`` that is about them."""

    columns: tuple[Binned, ...]
    literals: tuple[tuple[int, Spans], ...]
    index: Mapping[str, NDArray[Any]]

    def condition(self, literal: int) -> Condition:
        j, spans = self.literals[literal]
        return self.columns[j].condition(spans)

    def space(self, marked: Ints, others: Ints, active: Bools | None = None) -> tuple[Space, Ints]:
        """A space over these rows of the table, and the bit that each has, ``marked`` first."""
        split = -(-len(marked) // 64)
        places = np.concatenate([np.arange(len(marked)), 64 * split + np.arange(len(others))])
        rows = np.zeros(64 * (split + -(-len(others) // 64)), np.int64)
        rows[places] = np.concatenate([marked, others])
        counted = np.zeros(len(rows), np.bool_)
        counted[places] = True if active is None else active[rows[places]]
        offsets = np.cumsum([0, *(c.size + 1 for c in self.columns)])
        bins = np.stack([c.bins[rows] for c in self.columns], axis=1) + offsets[:-1]
        spans = np.array([s for _, s in self.literals]) + offsets[[[j] for j, _ in self.literals]]
        # Row b is the set of rows in the bins before b, modulo 2, so a range is a difference.
        before = np.zeros((offsets[-1] + 1, len(rows) // 64), np.uint64)
        for j in range(len(self.columns)):
            own = np.arange(offsets[j], offsets[j + 1])
            before[own + 1] = as_words(bins[:, j] == own[:, None])
        before = np.bitwise_xor.accumulate(before, axis=0)
        truth = np.bitwise_xor.reduce(before[spans], axis=1)
        space = Space(split, as_words(counted), bins.astype(np.uint32), truth, spans, **self.index)
        return space, places


def as_words(flags: Bools) -> Words:
    """Pack the last axis, which is filled out with zeros to whole words."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view("<u8").astype(np.uint64, copy=False)


def catalogue(table: Table, positive: Bools, unlabeled: Bools) -> Catalogue:
    """The literals of every column that has any, chosen from the rows of these masks."""
    pairs = ((c, c.forms()) for c in (binned(c, positive, unlabeled) for c in table.columns))
    usable = [(column, forms) for column, forms in pairs if forms]
    domains = _numbered([frozenset(forms) for _, forms in usable])
    flat = [(j, *pair) for j, (_, forms) in enumerate(usable) for pair in forms.items()]
    sizes = [len(form.literals) for _, _, form in flat]
    index = {
        "form": np.repeat(np.arange(len(flat)), sizes),
        "first_literal": np.cumsum([0, *sizes]),
        "weight": np.array([form.weight for _, _, form in flat]),
        "tag": _numbered([(domains[j], name) for j, name, _ in flat]),
        "column": np.array([j for j, _, _ in flat]),
        "first_form": np.cumsum([0, *(len(forms) for _, forms in usable)]),
        "domain": domains,
    }
    literals = tuple((j, spans) for j, _, form in flat for spans in form.literals)
    return Catalogue(tuple(column for column, _ in usable), literals, index)


def _numbered(keys: Sequence[Hashable]) -> Ints:
    numbers = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys], dtype=np.int64)
