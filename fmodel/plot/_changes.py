"""Pictures of change points: a series with its segments, their posterior, and the penalty path."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fmodel.changepoint import AutoSegmentation, ChangePosterior, PathStep, Segmentation
from fmodel.core import Batch, Bools, Floats, S, Theta, counted, wrong_kind
from fmodel.models import RegressionTheta
from fmodel.plot._axes import (
    GREY,
    axes,
    horizontal,
    numeric_columns,
    plain,
    require_result,
    require_searched,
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
    require_searched(len(data), require_result(segmentation, Segmentation).size)
    columns, ax = numeric_columns(data), axes(ax)
    spans = [range(segment.start, segment.stop) for segment in segmentation.segments]
    corners: Sequence[Sequence[int]] = [(span[0], span[-1]) for span in spans]
    tested, aside = segmentation.changes, np.zeros(len(data), np.bool_)
    if isinstance(segmentation, AutoSegmentation):
        lanes = _seasonal_lanes(columns, segmentation, without_season)
        tested, aside[list(segmentation.outliers)] = segmentation.tested, True
        _explain(ax, segmentation, not without_season)
    elif lanes := _regression_lane(columns, segmentation):
        corners = spans
    else:
        lanes = {name: np.array([y, _means(y, spans)]) for name, y in columns.items()}
    x = horizontal(ax, segmentation.index)
    for i, lane in enumerate(lanes.values()):
        _draw(ax, x, lane if len(lanes) == 1 else _unit_high(lane, aside) - i, aside, corners)
    for low, high in intervals:
        ax.axvspan(x[low - 1], x[high], color="C3", alpha=0.15, linewidth=0)
    changes, across = x[list(segmentation.changes)], ax.get_xaxis_transform()
    ax.vlines(changes, 0, 1, transform=across, colors="C3", linestyles="--", linewidth=1)
    if len(lanes) == 1:
        plain(ax.set_ylabel(next(iter(lanes))))
    else:
        ax.set_yticks(-np.arange(len(lanes)), [wrapped(name, 16) for name in lanes])
        plain(*ax.get_yticklabels())
    counts = {"change": len(tested), "turn": len(changes) - len(tested)}
    ax.set_title(" and ".join(counted(n, noun) for noun, n in counts.items() if n) or "No change")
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


Lanes: TypeAlias = dict[str, Floats]
"""For each column that is drawn, as rows: its values, their fit, and any fit with seasons."""


def _seasonal_lanes(columns: dict[str, Floats], found: AutoSegmentation, removed: bool) -> Lanes:
    fits, lanes = found.fitted.reshape(found.size, -1).T, Lanes()
    require_searched(len(columns), len(fits), "columns of numbers")
    seasons = 0 * fits if found.season is None else found.season.reshape(found.size, -1).T
    for (name, y), fit, season in zip(columns.items(), fits, seasons, strict=True):
        drawn = season.any() and not removed
        lanes[name] = np.array([y, fit - season, fit] if drawn else [y - season, fit - season])
    return lanes


def _regression_lane(columns: dict[str, Floats], found: Segmentation[object, S]) -> Lanes:
    """The response's lane, if each segment regresses the last column on the others."""
    fits, table = [], np.column_stack(list(columns.values()))
    for segment in found.segments:
        theta, features = segment.theta, table[segment.start : segment.stop, :-1]
        if not isinstance(theta, RegressionTheta) or len(theta.coefficients) != len(columns) - 1:
            return {}
        fits.append(theta.intercept + features @ theta.coefficients)
    return {list(columns)[-1]: np.array([table[:, -1], np.concatenate(fits)])}


def _means(values: Floats, spans: list[range]) -> Floats:
    starts, seen = [span.start for span in spans], ~np.isnan(values)
    counts = np.add.reduceat(1.0 * seen, starts)
    means = np.add.reduceat(np.where(seen, values, 0), starts) / np.where(counts, counts, np.nan)
    return np.repeat(means, list(map(len, spans)))


def _unit_high(lane: Floats, aside: Bools) -> Floats:
    """Moved and scaled to fill most of a height of 1 about 0, whatever its units."""
    low, high = float(np.nanmin(lane[0, ~aside])), float(np.nanmax(lane[0, ~aside]))
    return 0.45 * (2 * lane - low - high) / (high - low or 1)


def _draw(ax: Axes, x: Any, lane: Floats, aside: Bools, corners: Sequence[Sequence[int]]) -> None:
    """A value between two missing ones gets a dot. An outlier gets a cross, kept near the rest.

    ``corners`` has, for each segment, the positions through which its fit is drawn.
    """
    usual = np.where(aside, np.nan, lane[0])
    absent = np.pad(np.isnan(usual), 1, constant_values=True)
    lone = absent[:-2] & absent[2:]
    ax.plot(x, usual, ".-", color=GREY, linewidth=0.8, markersize=3, markevery=lone)
    low, high = np.nanmin(usual), np.nanmax(usual)
    margin = (high - low) / 5
    ax.plot(x[aside], lane[0, aside].clip(low - margin, high + margin), "x", color="C1")
    for with_seasons in lane[2:]:
        ax.plot(x, with_seasons, color="C9", linewidth=0.8, alpha=0.7, zorder=1.5)  # behind
    # Each segment's last position comes twice, the second time with a NaN to lift the pen.
    at = np.concatenate([[*own, own[-1]] for own in corners])
    fit = lane[1, at]
    fit[np.cumsum([len(own) + 1 for own in corners]) - 1] = np.nan
    ax.plot(x[at], fit, color="C0", linewidth=2)


def plot_change_posterior(
    data: Batch[object], posterior: ChangePosterior[Theta, S], *, ax: Axes | None = None
) -> Axes:
    """A bar for the probability that a segment starts at each position, in front of the series.

    >>> from fmodel import run
    >>> from fmodel.changepoint import change_posterior
    >>> from fmodel.models import Poisson
    >>> counts = [1, 0, 2, 9, 12, 8]
    >>> plot_change_posterior(counts, run(change_posterior(counts, Poisson()))).get_ylabel()
    'probability of a change'
    """
    chances = require_result(posterior, ChangePosterior).probabilities
    require_searched(len(data), len(chances))
    columns, ax = numeric_columns(data), axes(ax)
    x, behind = horizontal(ax, posterior.index), ax.twinx()
    behind.plot(x, np.column_stack(list(columns.values())), color=GREY, linewidth=0.7)
    plain(behind.set_ylabel(", ".join(columns)))
    ax.vlines(x[chances > 1e-3], 0, chances[chances > 1e-3], color="C3")
    ax.set(ylim=(0, 1), ylabel="probability of a change", zorder=1, frame_on=False)
    return ax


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
    for step in sorted(steps, key=lambda s: s.low / s.high if s.high else 1.0)[:_LABELLED]:
        text, point = f"penalty {step.low:.3g} to {step.high:.3g}", points[steps.index(step)]
        ax.annotate(text, point, (6, 5), textcoords="offset points", color=GREY, fontsize="small")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="number of changes", ylabel="cost without penalties (nats)")
    return ax
