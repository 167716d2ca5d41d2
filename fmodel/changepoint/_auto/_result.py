"""What ``auto_segment`` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat, starmap
from typing import cast

import numpy as np

from fmodel._engine import Predictive
from fmodel.changepoint._auto._criterion import Partition
from fmodel.changepoint._auto._forecast import extended, forecast_of
from fmodel.changepoint._auto._time import axis_of
from fmodel.changepoint._result import Segment, Segmentation
from fmodel.core import Batch, Floats, ParameterError, X, show
from fmodel.core._support import read_only
from fmodel.models import RegressionTheta


@dataclass(frozen=True, repr=False)
class AutoSegmentation(Segmentation[object, object]):
    """A ``Segmentation`` with the model that ``auto_segment`` chose, and what it set aside.

    A column's theta is its level, or a ``RegressionTheta`` on the time; several make a tuple. They
    describe the data less its season. The time is the position, unless the index is uneven.

    Attributes:
        trend: Whether the segments are straight lines, and not levels.
        wanders: Whether the series is like a random walk. The changes that are not ``tested`` are
            then its large turns: a description, and no evidence that anything happened.
        outliers: The positions at which a value was set aside.
        columns: The names of the columns, if there are several.
        periods: The lengths of the seasons in the index's usual steps, shortest first.
        season: What the seasons add at each position, in the data's shape; None if there are none.
    """

    trend: bool
    wanders: bool
    outliers: tuple[int, ...]
    columns: tuple[str, ...]
    _items: Floats = field(compare=False)
    """The data as ``model`` reads it: less its season, with NaN for outliers, and for lines with
    the times before each column."""
    periods: tuple[float, ...] = ()
    season: Floats | None = field(default=None, compare=False)
    _calendar: tuple[str, ...] = field(default=(), kw_only=True, metadata={"since": 3})
    """Each period's name in the calendar, or "" if it has none."""
    _steps: tuple[int, ...] = field(default=(), kw_only=True, metadata={"since": 3})
    """The tested changes of a wandering series."""

    def __setstate__(self, state: dict[str, object]) -> None:
        arrays = {k: read_only(v, v.dtype) for k, v in state.items() if isinstance(v, np.ndarray)}
        self.__dict__.update(state, **arrays)

    @property
    def tested(self) -> tuple[int, ...]:
        """The changes that passed a test: all of them, unless the series wanders."""
        return self._steps if self.wanders else self.changes

    @property
    def fitted(self) -> Floats:
        """Each position's level or line, plus its season, in the data's shape."""
        fit = np.vstack([self._heights(s, s.stop) for s in self.segments])
        shaped = fit if self.columns else fit[:, 0]
        return shaped if self.season is None else shaped + self.season

    def forecast(self, steps: int | Batch[object], column: str | None = None) -> Predictive[Floats]:
        """The distribution of each of the next steps, or at each of these later dates or numbers.

        Steps skip the hours and weekdays that the index never has. A table needs the name of one
        ``column``. The intervals allow for noise and for drift, but not for a further change.

        >>> from fmodel import run
        >>> from fmodel.changepoint import auto_segment
        >>> run(auto_segment([5, 6, 5, 6, 7, 1, 0] * 9)).forecast(3).mean.round().tolist()
        [5.0, 6.0, 5.0]
        """
        if column not in (self.columns or [column]):
            raise ParameterError(f"column= must be one of {show(self.columns)}, not {show(column)}")
        i, axis = self.columns.index(column) if self.columns else 0, extended(self.index, steps)
        past = self._items.reshape(self.size, -1)[:, 2 * i + 1 if self.trend else i]
        past = past if self.season is None else past + self.season.reshape(self.size, -1)[:, i]
        cycles = [axis.cycle(name or period) for name, period in self._cycles]
        tested = Partition(self.trend, np.array(self.tested, dtype=np.intp))
        return Predictive(forecast_of(axis, past, tested, self.wanders, cycles))

    @property
    def _cycles(self) -> list[tuple[str, float]]:
        return list(zip(chain(self._calendar, repeat("")), self.periods, strict=False))

    def _heights(self, segment: Segment[object, object], stop: int) -> Floats:
        """Each column's level or line, from the segment's start to ``stop``."""
        rows = self._items[segment.start : stop]
        return np.column_stack(
            [
                theta.predict(rows[:, :1])
                if isinstance(theta, RegressionTheta)
                else np.full(len(rows), theta, dtype=np.float64)
                for theta in _thetas(segment)
            ]
        )

    def _searched(self, data: Batch[X], model: object) -> Batch[X]:
        ours = model == self.model and len(data) == self.size
        return cast("Batch[X]", self._items) if ours else data

    def _parameters(self, segment: Segment[object, object]) -> Iterator[tuple[str, object]]:
        """Each column's level at the segment's start, and for a line its slope."""
        prefixes = [f"{name}." for name in self.columns] or [""]
        starts = self._heights(segment, segment.start + 1)[0].tolist()
        for prefix, level, theta in zip(prefixes, starts, _thetas(segment), strict=True):
            yield f"{prefix}level", level
            if isinstance(theta, RegressionTheta):
                yield f"{prefix}slope", float(theta.coefficients[0])

    def _method(self) -> str:
        shape = "straight lines" if self.trend else "levels"
        tested = f"; tested: {show(self._steps)}" * bool(self._steps)
        turns = f" (the large turns of a wandering series{tested})" * self.wanders
        lengths = " and ".join(starmap(axis_of(self.index).describe, self._cycles))
        seasons = f" with {'seasons' if len(self.periods) > 1 else 'a season'} of {lengths}"
        outliers = f", outliers set aside: {len(self.outliers):,}" if self.outliers else ""
        return f"{shape}{turns}{seasons * bool(self.periods)}{outliers}"


def _thetas(segment: Segment[object, object]) -> tuple[object, ...]:
    return segment.theta if isinstance(segment.theta, tuple) else (segment.theta,)
