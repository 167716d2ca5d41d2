"""Pictures of a series over time: its forecast, its states, its alarms and its estimates."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fmodel._engine import Predictive
from fmodel.changepoint import Alarm
from fmodel.core import Batch, DataError, Floats, LimitError, S, Theta, X, counted
from fmodel.core._display import named_brief, parameters
from fmodel.functional import unique
from fmodel.hmm import Hmm
from fmodel.plot._axes import (
    GREY,
    axes,
    horizontal,
    legend,
    numeric_columns,
    plain,
    require_result,
    wrapped,
)

_COLOURS = 10  # in matplotlib's cycle
_MOST_ESTIMATES = 10**6


def _labels(data: Any, index: Batch[object] | None, size: int) -> Batch[object]:
    """The index that was given, or else that of a pandas input, or else the positions."""
    if index is None:
        index = data.index if hasattr(data, "iloc") else range(size)
    if len(index) != size:
        raise DataError(f"there are {len(index)} labels for {size} items; give one each")
    return index


def _last_column(
    ax: Axes, data: Batch[object], index: Batch[object] | None, **style: Any
) -> Floats:
    """Draw and name the data's last column of numbers. Returns its items' places on the axis."""
    *_, (name, values) = numeric_columns(data).items()
    (line,) = ax.plot(horizontal(ax, _labels(data, index, len(values))), values, **style)
    plain(ax.set_ylabel(name))
    return np.asarray(line.get_xdata(orig=False), dtype=np.float64)


def _name(ax: Axes, lines: list[Line2D], names: list[str], keys: Mapping[str, Artist]) -> None:
    """A single line is named on its axis. Several stand in the legend, before its other keys."""
    if len(lines) == 1:
        plain(ax.set_ylabel(names[0]))
        lines, names = [], []
    if lines or keys:
        legend(ax, [*lines, *keys.values()], [*names, *keys])


def plot_forecast(
    data: Batch[object], steps: Predictive[Floats], *, level: float = 0.9, ax: Axes | None = None
) -> Axes:
    """The data's last column, and then the mean and the interval of each step of a forecast.

    The data may be only the end of the series. The steps follow it at its mean spacing.

    >>> from fmodel.changepoint import auto_segment
    >>> xs = [3, 4, 3, 5, 4]
    >>> plot_forecast(xs, auto_segment(xs).unwrap().forecast(2)).lines[1].get_xdata()
    array([5., 6.])
    """
    low, high = np.atleast_1d(*require_result(steps, Predictive).interval(level))
    ax = axes(ax)
    past = _last_column(ax, data, None, color=GREY, linewidth=0.8)
    x = past[-1] + (np.ptp(past) / max(len(past) - 1, 1) or 1) * np.arange(1, len(low) + 1)
    ax.plot(x, steps.mean, ".-" if len(x) == 1 else "-", linewidth=1.2, label="forecast")
    ax.fill_between(x, low, high, color="C0", alpha=0.25, label=f"{100 * level:g}% interval")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    return ax


def plot_hmm(
    hmm: Hmm[X, Theta, S],
    data: Batch[Any],
    *,
    lengths: Batch[int] | None = None,
    index: Batch[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The series, over a band of colour for the state of each item on the likeliest path.

    Of several columns it draws the last, which in a regression is the response. ``index`` has a
    label for each item; by default it is that of a pandas input.

    >>> from fmodel.models import Poisson
    >>> hmm = Hmm.of(Poisson(), [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [1.0, 8.0])
    >>> [text.get_text() for text in plot_hmm(hmm, [0, 1, 9, 7]).get_legend().get_texts()]
    ['state 0: 1', 'state 1: 8']
    """
    path, ax = require_result(hmm, Hmm).predict(data, lengths=lengths), axes(ax)
    at = _last_column(ax, data, index, color="0.2", linewidth=0.9)
    edges = np.concatenate([at[:1], (at[1:] + at[:-1]) / 2, at[-1:]])
    firsts = np.flatnonzero(np.diff(path, prepend=-1))
    spans = np.column_stack([edges[firsts], np.diff(edges[[*firsts, -1]])])
    bands, across = [], ax.get_xaxis_transform()
    for state in range(len(hmm.states)):
        own, colour = spans[path[firsts] == state].tolist(), f"C{state % _COLOURS}"
        bands.append(ax.broken_barh(own, (0, 1), transform=across, fc=colour, alpha=0.3, lw=0))
    thetas = (named_brief(hmm.family, theta, hmm.columns) for theta in hmm.states)
    labels = [wrapped(f"state {j}: {text}", 60, 1) for j, text in enumerate(thetas)]
    legend(ax, bands, labels, framed=True)  # so that its patches stand out from the bands
    return ax


def plot_alarms(
    data: Batch[object],
    alarms: Iterable[Alarm[Any]],
    *,
    index: Batch[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The stream from its first item, a line at each alarm, and shade back to where it changed.

    ``index`` has a label for each item; by default they are a pandas input's, or the positions.
    Each column of numbers gets a line.

    >>> from fmodel import run
    >>> from fmodel.changepoint import monitor
    >>> from fmodel.models import Poisson
    >>> counts = [1, 0, 2, 1, 0, 1, 9, 12, 8]
    >>> plot_alarms(counts, run(monitor(Poisson())).alarms([counts])).get_title()
    '1 alarm'
    """
    columns, found = numeric_columns(data), []
    size = len(next(iter(columns.values())))
    for alarm in require_result(alarms, Iterable):
        if require_result(alarm, Alarm).at >= size:
            raise DataError(
                f"there is an alarm at index {alarm.at}, but the data has {size} items; "
                "pass the stream from its first item"
            )
        found.append(alarm)
    ax = axes(ax)
    x, colour = horizontal(ax, _labels(data, index, size)), GREY if len(columns) == 1 else None
    lines = [ax.plot(x, values, color=colour, linewidth=0.8)[0] for values in columns.values()]
    shades = [ax.axvspan(x[a.change], x[a.at], color="C3", alpha=0.2, linewidth=0) for a in found]
    raised = x[np.array([alarm.at for alarm in found], dtype=np.intp)]
    marks = ax.vlines(raised, 0, 1, transform=ax.get_xaxis_transform(), colors="C3", linewidth=1)
    keys = {"alarm": marks, "since the change": shades[0]} if found else {}
    _name(ax, lines, list(columns), keys)
    ax.set_title(counted(len(found), "alarm") if found else "No alarm")
    return ax


def plot_estimates(
    estimates: Iterable[object], *, index: Batch[object] | None = None, ax: Axes | None = None
) -> Axes:
    """A line for each number in the thetas that ``inc_learn`` or ``rolling`` yields.

    ``index`` has a label for each estimate; by default they count from 1.

    >>> from fmodel import inc_learn
    >>> from fmodel.models import Gaussian
    >>> ax = plot_estimates(inc_learn([[1, 2], [6]], Gaussian(), Gaussian().mle))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['mean', 'sd']
    """
    steps = [dict(_numbers(theta)) for theta in islice(estimates, _MOST_ESTIMATES + 1)]
    if len(steps) > _MOST_ESTIMATES:
        raise LimitError(f"there are over {_MOST_ESTIMATES:,} estimates; take some with islice")
    if not (names := list(unique(name for step in steps for name in step))):
        raise DataError("the estimates hold no numbers to draw; a scan can be read only once")
    ax = axes(ax)
    counts = range(1, len(steps) + 1)
    x = horizontal(ax, counts if index is None else _labels(None, index, len(steps)))
    lines = [ax.plot(x, [step.get(name, math.nan) for step in steps])[0] for name in names]
    _name(ax, lines, names, {})
    return ax


def _numbers(theta: object) -> Iterator[tuple[str, float]]:
    for name, value in parameters(theta):
        if (array := np.asarray(value)).dtype.kind in "fiub":
            for at, x in np.ndenumerate(array):
                yield f"{name}{list(at) or ''}", float(x)
