"""A series with its segments."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from fmodel.changepoint import AutoSegmentation, Segmentation
from fmodel.core import Batch, DataError, Floats
from fmodel.core._types import S
from fmodel.plot._axes import GREY, axes, horizontal, legend, numeric_columns, plain, require_result


def plot_segments(
    data: Batch[object],
    segmentation: Segmentation[object, S],
    *,
    intervals: Iterable[tuple[int, int]] = (),
    ax: Axes | None = None,
) -> Axes:
    """The series, a dashed line at each change, and each segment's mean or, if it trends, line.

    ``intervals``, from ``change_intervals``, are shaded, and the outliers of ``auto_segment`` are
    crossed. Columns that are not numbers are left out.

    >>> from fmodel import run
    >>> from fmodel.changepoint import segment
    >>> from fmodel.models import Poisson
    >>> counts = [1, 0, 2, 9, 12, 8]
    >>> plot_segments(counts, run(segment(counts, Poisson()))).get_title()
    '1 change'
    """
    if len(data) != require_result(segmentation, Segmentation).size:
        raise DataError(
            f"the data has {len(data)} items and the segmentation {segmentation.size}; "
            "pass the data that was searched"
        )
    columns, ax = numeric_columns(data), axes(ax)
    x, starts = horizontal(ax, segmentation.index), [s.start for s in segmentation.segments]
    auto = segmentation if isinstance(segmentation, AutoSegmentation) else None
    trend, outliers = (auto.trend, list(auto.outliers)) if auto else (False, [])
    alone, fits = len(columns) == 1, []
    for number, values in enumerate(columns.values()):
        colour = f"C{number}"
        ax.plot(
            x, values, color=GREY if alone else colour, linewidth=0.8, alpha=1 if alone else 0.4
        )
        ax.plot(x[outliers], values[outliers], "x", color="C1" if alone else colour)
        usual = values.copy()
        usual[outliers] = np.nan
        at, levels = _levels(usual, starts, trend)
        fits += ax.plot(x[at], levels, color=colour, linewidth=2)
    for low, high in intervals:
        ax.axvspan(x[low - 1], x[high], color="C3", alpha=0.15, linewidth=0)
    changes, across = x[list(segmentation.changes)], ax.get_xaxis_transform()
    ax.vlines(changes, 0, 1, transform=across, colors="C3", linestyles="--", linewidth=1)
    if alone:
        plain(ax.set_ylabel(next(iter(columns))))
    else:
        legend(ax, fits, list(columns))
    count = len(segmentation.changes)
    ax.set_title({0: "No change", 1: "1 change"}.get(count, f"{count:,} changes"))
    return ax


def _levels(values: Floats, starts: list[int], trend: bool) -> tuple[list[int], list[float]]:
    """The two ends of each segment's line, and a NaN to lift the pen before the next."""
    positions, levels = [], []
    for start, stop in zip(starts, [*starts[1:], len(values)], strict=True):
        seen = start + np.flatnonzero(~np.isnan(values[start:stop]))
        if len(seen):
            line = np.polyfit(seen - start, values[seen], int(trend and len(seen) > 1))
            positions += [start, stop - 1, stop - 1]
            levels += [*np.polyval(line, [0, stop - 1 - start]).tolist(), np.nan]
    return positions, levels
