"""Change points with no settings."""

import math
import sys
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from fmodel.changepoint._auto_choice import MOST_SEARCHES, Chooser, items_of, model_of
from fmodel.changepoint._auto_columns import Column, cleaned, read_columns
from fmodel.changepoint._auto_noise import noise_about
from fmodel.changepoint._auto_review import reviewed
from fmodel.changepoint._index import index_of
from fmodel.changepoint._problem import problem_of
from fmodel.changepoint._result import Segmentation
from fmodel.core import Batch, Bic, Estimable, Floats, Progress
from fmodel.core._outcome import fallible, silent
from fmodel.core._values import read_only


@dataclass(frozen=True, repr=False)
class AutoSegmentation(Segmentation[object, object]):
    """A ``Segmentation`` with the model that ``auto_segment`` chose, and what it set aside.

    A column's theta is its level, or a ``RegressionTheta`` on the position; several make a tuple.

    Attributes:
        trend: Whether the segments are straight lines, and not levels.
        wanders: Whether the series is too like a random walk for a change to be told from chance.
            The changes are then its large turns: a description, and not a test.
        outliers: The positions at which a value was set aside.
        items: The data as ``model`` reads it, for ``change_intervals``. Outliers are NaN, and for
            lines each column has the positions before it.
    """

    model: Estimable[object, object, object]
    trend: bool
    wanders: bool
    outliers: tuple[int, ...]
    items: Floats = field(compare=False)

    def __setstate__(self, state: dict[str, Floats]) -> None:
        self.__dict__.update(state, items=read_only(state["items"], np.float64))

    def _method(self) -> str:
        shape = "straight lines" if self.trend else "levels"
        outliers = f", outliers set aside: {len(self.outliers):,}" if self.outliers else ""
        return f"{shape}{' (the large turns of a wandering series)' * self.wanders}{outliers}"


@fallible
def auto_segment(
    data: Batch[object], *, index: Batch[object] | None = None, progress: Progress | None = None
) -> AutoSegmentation:
    """The changes in level or in trend of one or several columns of numbers, with no settings.

    The answer is the same in any units. Gaps and outliers are skipped, and noise may be
    autocorrelated. It does not look for changes in spread: ``segment`` with ``Gaussian`` does.

    >>> from fmodel import run
    >>> found = run(auto_segment([3, 4, 3, 90, 4, 3, None, 4, 11, 12, 11, 11, 12, 11, 12]))
    >>> found.changes, found.outliers, found.trend
    ((8,), (3,), False)
    """
    raws = read_columns(data)
    size, tell = len(raws[0]), progress or silent
    labels, min_size = index_of(data, index, size), 3 if size < 50 else 4
    columns = [cleaned(raw, min_size - 1) for raw in raws]
    rough, trend, wanders = _choose([c for c in columns if c.varies], min_size, tell)
    columns, changes = reviewed(columns, noise_about(columns, rough, trend)[0], rough, trend)
    noises, _ = noise_about(columns, changes, trend)
    sds = [math.sqrt(noise.long_run) * c.unit for noise, c in zip(noises, columns, strict=True)]
    model = model_of([min(max(sd, math.ulp(0)), sys.float_info.max) for sd in sds], trend)
    kept = [np.where(c.outliers, np.nan, raw) for raw, c in zip(raws, columns, strict=True)]
    items: Any = read_only(items_of(kept, trend), np.float64)
    problem = problem_of("auto_segment", items, model, Bic(), None, 1, None)
    ends = sorted({0, *map(problem.series.cut, changes), problem.series.n})
    found = problem.solved(ends[1:-1])
    outliers = np.flatnonzero(np.any([column.outliers for column in columns], axis=0))
    tell(MOST_SEARCHES * size, MOST_SEARCHES * size)
    return AutoSegmentation(
        found.segments,
        found.cost,
        problem.model,
        min(min_size, int(np.diff(ends).min())),
        labels,
        trend,
        wanders,
        tuple(outliers.tolist()),
        items,
    )


def _choose(
    columns: list[Column], min_size: int, progress: Progress
) -> tuple[tuple[int, ...], bool, bool]:
    """The changes, whether there is a trend, and whether the series wanders."""
    n = np.count_nonzero(~np.isnan([c.values for c in columns]).all(axis=0)) if columns else 0
    if n < 2 * min_size:
        return (), False, False
    size, searches = len(columns[0].values), count()

    def next_search() -> Progress:
        done = next(searches) * size
        return lambda t, _: progress(done + t, MOST_SEARCHES * size)

    trial, wanders = Chooser(columns, int(n), min_size, next_search).choice()
    return trial.changes, trial.trend, wanders
