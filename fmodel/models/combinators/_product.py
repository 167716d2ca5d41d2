"""Independent parts side by side: ``lpr = lpr_1 + lpr_2 + ...``, each on its own columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Generic, TypeAlias, TypeVar, final

import numpy as np

from fmodel._engine import Bell
from fmodel.core import Batch, Bools, Floats, ItemError, Rows, S, Theta
from fmodel.core._batches import Cells, Items, as_items, as_rows, each, gaps, is_gap, object_column
from fmodel.core._display import named_parameters
from fmodel.core._support import optional
from fmodel.models.combinators._combinator import Part
from fmodel.models.combinators._shares import Share, share_of
from fmodel.models.combinators._tupled import Tupled
from fmodel.models.combinators._wrapper import missing_for
from fmodel.models.families import width_of

Thetas = TypeVar("Thetas", bound=tuple[object, ...])
Ss = TypeVar("Ss", bound=tuple[object, ...])
AnyRow: TypeAlias = Batch[object]


@dataclass(frozen=True, repr=False)
class SideBySide(Tupled[AnyRow, Theta, S]):
    """Each part takes the next column, or columns, of the row."""

    @property
    def width(self) -> int:
        return sum(width_of(part) or 1 for part in self._parts)

    def _spans(self) -> list[slice]:
        """The columns of each part."""
        ends = accumulate((width_of(part) or 1 for part in self._parts), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def _table(self, items: Items[AnyRow]) -> Rows:
        return as_rows(items, self.width)

    @cached_property
    def _cell_names(self) -> tuple[str, ...]:
        """If every part reads one cell, the columns: a stream's row is then shared out as it is."""
        return () if any(map(width_of, self._parts)) else self._column_names()

    def _share_out(self, items: Items[AnyRow]) -> Sequence[Share]:
        row = items[0] if isinstance(items, list) and len(items) == 1 else None
        if type(row) is tuple and len(row) == len(names := self._cell_names) > 0:
            return [Share([cell], None, name) for cell, name in zip(row, names, strict=True)]
        table = self._table(items)
        return [columns_for(part, table, span) for part, span in self._zip(self._spans())]

    def _missing(self, xs: Batch[AnyRow]) -> Bools:
        if not self._holds_functions():
            return gaps(xs)
        whole = ~np.fromiter(map(is_gap, each(xs)), np.bool_, len(xs))
        share = share_of(as_items(xs), whole)
        try:
            parts = self._map(lambda part, own: missing_for(part, own.items), share.items)
        except ItemError as error:
            raise share.placed(error) from None
        absent: Bools = ~whole | share.spread(np.any(parts, axis=0))
        return absent

    @optional
    def bell(self, theta: Theta, /) -> Bell:
        """The log-density as a quadratic, if that of every part is one."""
        bells = [part.bell(own) for part, own in self._zip(self._split(theta))]
        axes = np.zeros((self.width, self.width))
        for span, bell in zip(self._spans(), bells, strict=True):
            axes[span, span][: len(bell.axes)] = bell.axes
        return Bell(sum(b.peak for b in bells), np.concatenate([b.centre for b in bells]), axes)

    @optional
    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> Theta:
        """``mle`` of any rows that have this mean vector and this covariance matrix."""
        pairs = self._zip(self._spans())
        return self._joined_theta([f.mle_of_moments(mean[j], covariance[j, j]) for f, j in pairs])

    @optional
    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Rows:
        """Independent rows."""
        columns: list[Cells] = []
        for part, own in self._zip(self._split(theta)):
            draws = part.sample(own, size, rng)
            if width := width_of(part):
                columns += as_rows(draws, width).columns
            else:
                flat = isinstance(draws, np.ndarray) and draws.ndim == 1
                columns.append(np.asarray(draws) if flat else object_column(draws))
        return Rows(self._column_names(), tuple(columns))

    def _column_names(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.width)))

    def _column_parts(self, thetas: Sequence[object]) -> list[tuple[Part, slice, Sequence[object]]]:
        """Each part, with its columns and its entry in each of the thetas."""
        entries = list(map(self._split, thetas))
        pairs = enumerate(self._zip(self._spans()))
        return [(part, span, [own[j] for own in entries]) for j, (part, span) in pairs]

    def _named(self, theta: Theta, columns: Sequence[str]) -> Iterator[tuple[str, object]]:
        for part, span, own in self._zip(self._spans(), self._split(theta)):
            names = columns[span]
            for name, value in named_parameters(part, own, names):
                if not isinstance(part, SideBySide):
                    label = names[0] if len(names) == 1 else f"({', '.join(names)})"
                    name = label if name == "theta" else f"{label}.{name}"
                yield name, value


def columns_for(part: Part, table: Rows, span: slice) -> Share:
    """Some columns of a table: as rows, or as single cells if that is what the part reads."""
    names, columns = table.names[span], table.columns[span]
    return Share(Rows(names, columns) if width_of(part) else columns[0], None, names[0])


@final
@dataclass(frozen=True, repr=False)
class Product(SideBySide[Thetas, Ss], Generic[Thetas, Ss]):
    """What ``product`` returns. Its theta and its statistic are tuples, with one entry per part."""
