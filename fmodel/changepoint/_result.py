"""What a search returns, and how it reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import or_
from typing import Generic, TypeVar

import numpy as np

from fmodel._engine import interval_columns
from fmodel.changepoint._index import Index, label_at
from fmodel.core import Batch, Fitted, S, X, counted, show
from fmodel.core._display import Lines, Report, brief, named_parameters, with_parameters

Theta_co = TypeVar("Theta_co", covariant=True)

_SHOWN = 20  # segments
_PLAIN, _SHORTENED = 40, 60  # characters for the model in a title


@dataclass(frozen=True)
class Segment(Generic[Theta_co, S]):
    """The items ``data[start:stop]``, with their estimate and their statistic."""

    start: int
    stop: int
    theta: Theta_co
    ss: S = field(repr=False)


@dataclass(frozen=True, repr=False)
class Segmentation(Report, Generic[Theta_co, S]):
    """A series cut into segments.

    Attributes:
        segments: In order, and covering every position.
        cost: What was minimised, in nats. Unless the criterion is a ``Penalty``, every segment
            pays for its parameters, so costs can be compared between models of the same data.
        model: The model that made the statistics and the estimates, as calibrated on the data.
        min_size: The fewest items that a segment was allowed, not counting missing ones.
        index: One label a position: the positions themselves, unless the data had an index.
        labels: The index at each change.
        skipped: How many items the model skipped, because they had a missing value.
    """

    segments: tuple[Segment[Theta_co, S], ...]
    cost: float
    model: Fitted[object, Theta_co, S]
    min_size: int
    index: Index = field(compare=False)
    labels: tuple[object, ...] = field(init=False)
    skipped: int = field(default=0, kw_only=True, compare=False)
    _names: tuple[str, ...] = field(default=(), kw_only=True, compare=False)
    """Of the data's columns."""
    _price: float = field(default=0.0, kw_only=True, compare=False, metadata={"since": 3})
    """What a change had to gain in log-likelihood to be found, if a criterion chose how many."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(label_at(self.index, i) for i in self.changes))

    @property
    def changes(self) -> tuple[int, ...]:
        """The first position of each new segment; neither 0 nor ``size``."""
        return tuple(segment.start for segment in self.segments[1:])

    @property
    def size(self) -> int:
        """The length of the series, with its missing items."""
        return self.segments[-1].stop

    def to_table(self, level: float | None = None) -> list[dict[str, object]]:
        """One record a segment, with a column for each parameter, as a data frame takes them.

        ``first`` and ``last`` are the labels of the segment's own first and last items. With
        ``level``, each number has its ``uncertainty`` too, which takes the changes as given.

        >>> from fmodel import run
        >>> from fmodel.changepoint import segment
        >>> from fmodel.models import Poisson
        >>> run(segment([0, 1, 9, 11], Poisson(), index=["a", "b", "c", "d"])).to_table()[1]
        {'start': 2, 'stop': 4, 'first': 'c', 'last': 'd', 'theta': 10.0}
        """
        intervals = (interval_columns(self.model, s.ss, level, self._names) for s in self.segments)
        return list(map(or_, map(self._record, self.segments), intervals))

    def _record(self, segment: Segment[object, S]) -> dict[str, object]:
        record: dict[str, object] = {"start": segment.start, "stop": segment.stop}
        if not _plain_positions(self.index):
            record["first"] = label_at(self.index, segment.start)
            record["last"] = label_at(self.index, segment.stop - 1)
        return with_parameters(record, self._parameters(segment))

    def _parameters(self, segment: Segment[object, S]) -> Iterator[tuple[str, object]]:
        return named_parameters(self.model, segment.theta, self._names)

    def _searched(self, data: Batch[X], model: object) -> Batch[X]:
        """The data as the model reads it."""
        return data

    def _title(self) -> str:
        count = len(self.segments) - 1
        changes = counted(count, "change") if count else "No change"
        items = counted(self.size, "item")
        items += f" ({self.skipped:,} skipped as missing)" * bool(self.skipped)
        return f"{changes} in {items} under {self._method()}; cost {self.cost:.6g}"

    def _method(self) -> str:
        """The model; if that is long, without the settings of its parts, or else its name."""
        text = repr(self.model)
        shorter = re.sub(r"(?<=\w)\([^()]*=[^()]*\)", "", text)
        if len(text) <= _PLAIN:
            return text
        return shorter if len(shorter) <= _SHORTENED else text.partition("(")[0]

    def _table(self) -> tuple[list[str], Lines]:
        """The header and the lines, of which a long table shows only its two ends."""
        ends = self.segments[: _SHOWN // 2] + self.segments[-_SHOWN // 2 :]
        long = len(self.segments) > _SHOWN
        records = list(map(self._record, ends if long else self.segments))
        header = list(dict.fromkeys(name for record in records for name in record))
        lines = [[_brief(name, record.get(name)) for name in header] for record in records]
        if long:
            lines.insert(_SHOWN // 2, ["..."] * len(header))
        return header, lines

    def __repr__(self) -> str:
        return f"{type(self).__name__}(changes={show(self.changes)}, cost={self.cost:.6g})"


def _plain_positions(index: Index) -> bool:
    """Whether this is ``range(n)``, or pandas' form of it."""
    return (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)


def _brief(name: str, value: object) -> object:
    if name in ("first", "last"):
        return str(value).removesuffix(" 00:00:00")
    return brief(value, nested=True) if isinstance(value, np.ndarray) else value
