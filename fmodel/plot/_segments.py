"""A series with its segments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fmodel.changepoint import AutoSegmentation, Segmentation
from fmodel.core import Batch, DataError, Floats, S
from fmodel.plot._axes import (
    GREY,
    axes,
    horizontal,
    numeric_columns,
    plain,
    require_result,
    wrapped,
)


def plot_segments(
    data: Batch[object],
    segmentation: Segmentation[object, S],
    *,
    intervals: Sequence[tuple[int, int]] = (),
    ax: Axes | None = None,
) -> Axes:
    """The series, a dashed line at each change, and each segment's mean or, if it trends, line.

    ``intervals``, from ``change_intervals``, are shaded, and the outliers of ``auto_segment`` are
    crossed. Several columns get a lane each; those that are not numbers are left out.

    >>> from fmodel import run
    >>> from fmodel.changepoint import segment
    >>> from fmodel.models import Poisson
    >>> counts = [1, 0, 2, 9, 12, 8]
    >>> plot_segments(counts, run(segment(counts, Poisson()))).get_title()
    '1 change'
    """
    require_result(intervals, Sequence)
    if require_result(segmentation, Segmentation).size != len(data):
        raise DataError(
            f"the data has {len(data)} items and the segmentation {segmentation.size}; "
            "pass the data that was searched"
        )
    columns, ax = numeric_columns(data), axes(ax)
    x, starts = horizontal(ax, segmentation.index), [s.start for s in segmentation.segments]
    auto = segmentation if isinstance(segmentation, AutoSegmentation) else None
    trend, outliers = (auto.trend, list(auto.outliers)) if auto else (False, [])
    for lane, values in enumerate(columns.values()):
        usual = values.copy()
        usual[outliers] = np.nan
        if len(columns) > 1:  # each column in a lane of its own, whatever its units
            values = usual = 0.45 * _spanning(usual) - lane
        _draw(ax, x, values, usual, _levels(usual, starts, trend))
    for low, high in intervals:
        ax.axvspan(x[low - 1], x[high], color="C3", alpha=0.15, linewidth=0)
    changes, across = x[list(segmentation.changes)], ax.get_xaxis_transform()
    ax.vlines(changes, 0, 1, transform=across, colors="C3", linestyles="--", linewidth=1)
    if len(columns) == 1:
        plain(ax.set_ylabel(next(iter(columns))))
    else:
        ax.set_yticks(-np.arange(len(columns)), [wrapped(name, 16) for name in columns])
        plain(*ax.get_yticklabels())
    count = len(segmentation.changes)
    ax.set_title({0: "No change", 1: "1 change"}.get(count, f"{count:,} changes"))
    return ax


def _spanning(values: Floats) -> Floats:
    """The values, moved and scaled to run from -1 to 1."""
    low, high = np.nanmin(values), np.nanmax(values)
    spanning: Floats = (2 * values - low - high) / (high - low or 1)
    return spanning


def _draw(
    ax: Axes, x: Any, values: Floats, usual: Floats, fit: tuple[list[int], list[float]]
) -> None:
    """A value between two gaps gets a dot. An outlier gets a cross, kept near the other values."""
    gap = np.pad(np.isnan(usual), 1, constant_values=True)
    ax.plot(x, usual, ".-", color=GREY, linewidth=0.8, markersize=3, markevery=gap[:-2] & gap[2:])
    low, high = np.nanmin(usual), np.nanmax(usual)
    aside, margin = gap[1:-1] & ~np.isnan(values), (high - low) / 5
    ax.plot(x[aside], values[aside].clip(low - margin, high + margin), "x", color="C1")
    ax.plot(x[fit[0]], fit[1], color="C0", linewidth=2)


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
