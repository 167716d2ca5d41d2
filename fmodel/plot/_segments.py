"""Pictures of change points: a series with its segments, and the path of penalties."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fmodel.changepoint import AutoSegmentation, PathStep, Segmentation
from fmodel.core import Batch, DataError, Floats, S, wrong_kind
from fmodel.models import RegressionTheta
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
    without_season: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The series, a dashed line at each change, and each segment's mean or fit.

    ``intervals``, from ``change_intervals``, are shaded. After ``auto_segment``, outliers are
    crossed, and a thin line adds the seasons to the fit, unless the data is drawn
    ``without_season``. A regression shows its response alone. Otherwise several columns get a lane
    each; those that are not numbers are left out.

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
    lanes, ax = _lanes(numeric_columns(data), segmentation), axes(ax)
    x = horizontal(ax, segmentation.index)
    for i, lane in enumerate(lanes.values()):
        if without_season and lane.with_seasons is not None:
            season = lane.with_seasons - lane.fit
            lane = _Lane(lane.values - season, lane.outliers - season, lane.fit, None, lane.corners)
        _draw(ax, x, lane if len(lanes) == 1 else _fitted_into(lane, -i))
    for low, high in intervals:
        ax.axvspan(x[low - 1], x[high], color="C3", alpha=0.15, linewidth=0)
    changes, across = x[list(segmentation.changes)], ax.get_xaxis_transform()
    ax.vlines(changes, 0, 1, transform=across, colors="C3", linestyles="--", linewidth=1)
    if len(lanes) == 1:
        plain(ax.set_ylabel(next(iter(lanes))))
    else:
        ax.set_yticks(-np.arange(len(lanes)), [wrapped(name, 16) for name in lanes])
        plain(*ax.get_yticklabels())
    tested = segmentation.changes
    if isinstance(segmentation, AutoSegmentation):
        tested = segmentation.tested
        _explain(ax, segmentation, not without_season)
    counts = {"change": len(tested), "turn": len(segmentation.changes) - len(tested)}
    told = [f"{count:,} {word}{'s' * (count > 1)}" for word, count in counts.items() if count]
    ax.set_title(" and ".join(told) or "No change")
    return ax


def _explain(ax: Axes, found: AutoSegmentation, seasons: bool) -> None:
    """A legend, if more is drawn than the data and its fit."""
    keys = [Line2D([], [], color="C0", linewidth=2, label="trend" if found.trend else "level")]
    if found.periods and seasons:
        keys.append(Line2D([], [], color="C9", linewidth=0.8, label="with seasons"))
    if found.outliers:
        keys.append(Line2D([], [], color="C1", marker="x", linestyle="", label="outlier"))
    if len(keys) > 1:
        place: Any = "best" if found.size <= 20_000 else "upper right"  # finding the best is slow
        ax.legend(handles=keys, loc=place, ncols=len(keys), fontsize="small")


class _Lane(NamedTuple):
    """What is drawn of one column. All but ``corners`` have a number or NaN for each position."""

    values: Floats
    outliers: Floats
    fit: Floats
    with_seasons: Floats | None
    corners: list[Sequence[int]]
    """For each segment, the positions through which its fit is drawn."""


def _lanes(columns: dict[str, Floats], found: Segmentation[object, S]) -> dict[str, _Lane]:
    spans = [range(segment.start, segment.stop) for segment in found.segments]
    ends: list[Sequence[int]] = [(span[0], span[-1]) for span in spans]
    nothing = np.full(found.size, np.nan)
    if isinstance(found, AutoSegmentation):
        return dict(zip(columns, _automatic(list(columns.values()), found, ends), strict=True))
    if (fit := _regression(list(columns.values()), found)) is not None:
        name, response = list(columns.items())[-1]
        return {name: _Lane(response, nothing, fit, None, list(spans))}
    return {name: _Lane(y, nothing, _means(y, spans), None, ends) for name, y in columns.items()}


def _automatic(
    columns: list[Floats], found: AutoSegmentation, ends: list[Sequence[int]]
) -> Iterator[_Lane]:
    fits = found.fitted.reshape(found.size, -1).T
    if len(fits) != len(columns):
        raise DataError(
            f"the data has {len(columns)} columns of numbers and the segmentation {len(fits)}; "
            "pass the data that was searched"
        )
    seasons = 0 * fits if found.season is None else found.season.reshape(found.size, -1).T
    aside = np.isin(np.arange(found.size), found.outliers)
    for y, fit, season in zip(columns, fits, seasons, strict=True):
        usual, outliers = np.where(aside, np.nan, y), np.where(aside, y, np.nan)
        yield _Lane(usual, outliers, fit - season, fit if season.any() else None, ends)


def _regression(columns: list[Floats], found: Segmentation[object, S]) -> Floats | None:
    """The fitted response, if each segment regresses the last column on the others."""
    fits, features = [], np.column_stack(columns)[:, :-1]
    for segment in found.segments:
        theta = segment.theta
        if not isinstance(theta, RegressionTheta) or len(theta.coefficients) != len(columns) - 1:
            return None
        fits.append(theta.intercept + features[segment.start : segment.stop] @ theta.coefficients)
    return np.concatenate(fits)


def _means(values: Floats, spans: list[range]) -> Floats:
    starts, seen = [span.start for span in spans], ~np.isnan(values)
    counts = np.add.reduceat(1.0 * seen, starts)
    means = np.add.reduceat(np.where(seen, values, 0), starts) / np.where(counts, counts, np.nan)
    return np.repeat(means, list(map(len, spans)))


def _fitted_into(lane: _Lane, middle: int) -> _Lane:
    """Moved and scaled to fill most of a lane of height 1, whatever its units."""
    low, high = np.nanmin(lane.values), np.nanmax(lane.values)

    def moved(ys: Floats) -> Floats:
        inside: Floats = middle + 0.45 * (2 * ys - low - high) / (high - low or 1)
        return inside

    seasons = None if lane.with_seasons is None else moved(lane.with_seasons)
    return _Lane(moved(lane.values), moved(lane.outliers), moved(lane.fit), seasons, lane.corners)


def _draw(ax: Axes, x: Any, lane: _Lane) -> None:
    """A value between two missing ones gets a dot. An outlier gets a cross, kept near the rest."""
    absent = np.pad(np.isnan(lane.values), 1, constant_values=True)
    lone = absent[:-2] & absent[2:]
    ax.plot(x, lane.values, ".-", color=GREY, linewidth=0.8, markersize=3, markevery=lone)
    low, high = np.nanmin(lane.values), np.nanmax(lane.values)
    aside, margin = ~np.isnan(lane.outliers), (high - low) / 5
    ax.plot(x[aside], lane.outliers[aside].clip(low - margin, high + margin), "x", color="C1")
    if lane.with_seasons is not None:
        ax.plot(x, lane.with_seasons, color="C9", linewidth=0.8, alpha=0.7, zorder=1.5)  # behind
    # Each segment's last position comes twice, the second time with a NaN to lift the pen.
    at = np.concatenate([[*corners, corners[-1]] for corners in lane.corners])
    fit = lane.fit[at]
    fit[np.cumsum([len(corners) + 1 for corners in lane.corners]) - 1] = np.nan
    ax.plot(x[at], fit, color="C0", linewidth=2)


_LABELLED = 3  # steps, since more labels would overlap


def plot_penalty_path(path: Sequence[PathStep[object, S]], *, ax: Axes | None = None) -> Axes:
    """The cost of each step of ``penalty_path`` against its number of changes.

    Look for the elbow, after which more changes gain little. The steps that hold over the widest
    ranges of penalties, by ratio, are labelled with those ranges.

    >>> from fmodel import run
    >>> from fmodel.changepoint import penalty_path
    >>> from fmodel.models import Poisson
    >>> path = run(penalty_path([1, 0, 2, 9, 12, 8], Poisson(), low=0.1, high=20))
    >>> plot_penalty_path(path).get_xlabel()
    'number of changes'
    """
    if not isinstance(path, Sequence) or not path:
        raise wrong_kind(path, "the steps of a penalty_path")
    steps = [require_result(step, PathStep) for step in path]
    points = [(len(step.segmentation.changes), step.cost) for step in steps]
    ax = axes(ax)
    ax.plot(*zip(*points, strict=True), marker="o", markersize=4)
    by_width = sorted(zip(steps, points, strict=True), key=lambda pair: _narrowness(pair[0]))
    for step, point in by_width[:_LABELLED]:
        text = f"penalty {step.low:.3g} to {step.high:.3g}"
        ax.annotate(text, point, (6, 5), textcoords="offset points", color=GREY, fontsize="small")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="number of changes", ylabel="cost without penalties (nats)")
    return ax


def _narrowness(step: PathStep[object, S]) -> float:
    return step.low / step.high if step.high else 1.0
