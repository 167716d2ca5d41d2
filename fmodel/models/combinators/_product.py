"""Independent parts, each on its own columns or on the whole item: ``lpr = lpr_1 + lpr_2 + ...``"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, Generic, Self, TypeAlias, final

import numpy as np
from typing_extensions import TypeVar

from fmodel._engine import Bell
from fmodel.core import (
    Batch,
    Bools,
    Composite,
    Description,
    Floats,
    Names,
    ParameterError,
    Part,
    Preparable,
    Rows,
    S,
    Share,
    Theta,
    X_contra,
    columns_of,
    describe,
    in_order,
    means_of,
    sample,
    width_of,
)
from fmodel.core._batches import (
    Cells,
    as_items,
    as_rows,
    each,
    gaps,
    is_gap,
    object_column,
    positions,
    renamed,
)
from fmodel.core._support import optional
from fmodel.models.combinators._combinator import Combinator, share_of
from fmodel.models.families import require_family

Thetas = TypeVar("Thetas", bound=tuple[object, ...])
Ss = TypeVar("Ss", bound=tuple[object, ...])
AnyRow: TypeAlias = Batch[object]
R = TypeVar("R", bound=AnyRow, contravariant=True, default=Any)
"""The type of a row."""


@dataclass(frozen=True, repr=False)
class _Tupled(Combinator[X_contra, Theta, S]):
    _parts: tuple[Part, ...]

    def __post_init__(self) -> None:
        if not self._parts:
            raise ParameterError(f"{self._name} needs at least one part")
        for part in self._parts:
            require_family(part, self._name)

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(map(repr, self._parts))})"

    @property
    def _name(self) -> str:
        return type(self).__name__.lower()

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._parts

    def with_parts(self, parts: Sequence[Part], /) -> Self:
        return replace(self, _parts=tuple(parts))


@dataclass(frozen=True, repr=False)
class SideBySide(_Tupled[R, Theta, S], Generic[Theta, S, R]):
    """Each part takes the next column, or columns, of the row."""

    @property
    def width(self) -> int:
        return sum(width_of(part) or 1 for part in self._parts)

    @property
    def spans(self) -> list[slice]:
        """The columns of each part."""
        ends = accumulate((width_of(part) or 1 for part in self._parts), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @property
    def description(self) -> Description[Theta]:
        return replace(
            super().description, columns=self._columns, means=self._means, gaps=self._gaps
        )

    @cached_property
    def _columns(self) -> Names:
        """The names by which it finds its columns. If it has none, they go by position."""
        return ()

    @cached_property
    def _cell_names(self) -> tuple[str, ...]:
        """If every part reads one cell, the columns: a stream's row is then shared out as it is."""
        return () if any(map(width_of, self._parts)) else self._columns or positions(self.width)

    def share_out(self, items: Batch[AnyRow], /) -> Sequence[Share]:
        row = items[0] if isinstance(items, list) and len(items) == 1 else None
        if type(row) is tuple and len(row) == len(names := self._cell_names) > 0:
            return [Share([cell], None, name) for cell, name in zip(row, names, strict=True)]
        table = as_rows(in_order(items, self._columns), self.width)
        table = renamed(table, self._columns or table.names)
        return [columns_for(part, table, span) for part, span in self._zip(self.spans)]

    def _gaps(self, xs: Batch[AnyRow]) -> Bools:
        if not isinstance(self, Preparable):
            return gaps(xs)
        whole = ~np.fromiter(map(is_gap, each(xs)), np.bool_, len(xs))
        share = share_of(as_items(xs), whole)
        absent: Bools = ~whole | share.spread(share.read_by(super()._gaps), len(xs))
        return absent

    @optional
    def bell(self, theta: Theta, /) -> Bell:
        """The log-density as a quadratic, if that of every part is one."""
        bells = [part.bell(own) for part, own in self._zip(self.split_theta(theta))]
        axes = np.zeros((self.width, self.width))
        for span, bell in zip(self.spans, bells, strict=True):
            axes[span, span][: len(bell.axes)] = bell.axes
        return Bell(sum(b.peak for b in bells), np.concatenate([b.centre for b in bells]), axes)

    @optional
    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> Theta:
        """``mle`` of any rows that have this mean vector and this covariance matrix."""
        pairs = self._zip(self.spans)
        return self.join_theta([f.mle_of_moments(mean[j], covariance[j, j]) for f, j in pairs])

    @optional
    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Rows:
        """Independent rows."""
        columns: list[Cells] = []
        for part, own in self._zip(self.split_theta(theta)):
            draws = sample(part, own, size, rng)
            if width := width_of(part):
                columns += as_rows(draws, width).columns
            else:
                flat = isinstance(draws, np.ndarray) and draws.ndim == 1
                columns.append(np.asarray(draws) if flat else object_column(draws))
        return Rows(self._columns or positions(self.width), tuple(columns))

    def _means(self, thetas: Sequence[Theta]) -> Floats:
        entries = list(map(self.split_theta, thetas))
        own = (means_of(part, [t[j] for t in entries]) for j, part in enumerate(self.parts))
        return np.column_stack(list(own))

    def _parameters(self, theta: Theta, columns: Sequence[str]) -> Iterator[tuple[str, object]]:
        if not columns:
            yield from super()._parameters(theta, columns)
            return
        for part, span, own in self._zip(self.spans, self.split_theta(theta)):
            names = columns[span]
            for name, value in describe(part).parameters(own, names):
                if not (isinstance(part, Composite) and part.spans and part.spans[0].stop):
                    label = names[0] if len(names) == 1 else f"({', '.join(names)})"
                    name = label if name == "theta" else f"{label}.{name}"
                yield name, value


def columns_for(part: Part | None, table: Rows, span: slice) -> Share:
    """Some columns of a table: as rows, or as single cells if that is what the part reads."""
    names, columns = table.names[span], table.columns[span]
    return Share(Rows(names, columns) if width_of(part) else columns[0], None, names[0])


@final
@dataclass(frozen=True, repr=False)
class Product(SideBySide[Thetas, Ss, R], Generic[Thetas, Ss, R]):
    """What ``product`` returns. Its theta and its statistic are tuples, with one entry per part."""


@final
@dataclass(frozen=True, repr=False)
class Both(_Tupled[X_contra, Thetas, Ss], Generic[X_contra, Thetas, Ss]):
    """What ``both`` returns. Its theta and its statistic are tuples, with one entry per part."""

    @property
    def width(self) -> int | None:
        return next(filter(None, map(width_of, self._parts)), None)

    @property
    def description(self) -> Description[Thetas]:
        names = list(map(columns_of, self._parts))
        columns = tuple(dict.fromkeys(chain(*names))) if all(names) else ()
        return replace(super().description, columns=columns, gaps=self._gaps)

    def share_out(self, items: Batch[X_contra], /) -> Sequence[Share]:
        return [Share(items)] * len(self._parts)
