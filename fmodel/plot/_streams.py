"""Pictures of a stream: with its alarms, and with its estimates."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from fmodel.changepoint import Alarm
from fmodel.core import Batch, DataError, LimitError
from fmodel.core._display import parameters
from fmodel.functional import unique
from fmodel.plot._axes import GREY, axes, horizontal, legend, numeric_columns, plain, require_result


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
    columns = numeric_columns(data)
    size = len(next(iter(columns.values())))
    if index is None:
        index = getattr(data, "index") if hasattr(data, "iloc") else range(size)  # noqa: B009
    if len(index) != size:
        raise DataError(f"there are {len(index)} labels for {size} items; give one each")
    found = []
    for alarm in require_result(alarms, Iterable):
        if require_result(alarm, Alarm).at >= size:
            raise DataError(
                f"there is an alarm at index {alarm.at}, but the data has {size} items; "
                "pass the stream from its first item"
            )
        found.append(alarm)
    ax = axes(ax)
    x, colour = horizontal(ax, index), GREY if len(columns) == 1 else None
    lines = [ax.plot(x, values, color=colour, linewidth=0.8)[0] for values in columns.values()]
    shades = [ax.axvspan(x[a.change], x[a.at], color="C3", alpha=0.2, linewidth=0) for a in found]
    raised = x[np.array([alarm.at for alarm in found], dtype=np.intp)]
    marks = ax.vlines(raised, 0, 1, transform=ax.get_xaxis_transform(), colors="C3", linewidth=1)
    keys: list[tuple[Artist, str]] = (
        [(marks, "alarm"), (shades[0], "since the change")] if found else []
    )
    if len(columns) == 1:
        plain(ax.set_ylabel(next(iter(columns))))
    else:
        keys = [*zip(lines, columns, strict=True), *keys]
    if keys:
        legend(ax, [artist for artist, _ in keys], [label for _, label in keys])
    ax.set_title({0: "No alarm", 1: "1 alarm"}.get(len(found), f"{len(found):,} alarms"))
    return ax


_MOST_ESTIMATES = 10**6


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
    if index is not None and len(index) != len(steps):
        raise DataError(f"there are {len(index)} labels for {len(steps)} estimates; give one each")
    ax = axes(ax)
    x = horizontal(ax, range(1, len(steps) + 1) if index is None else index)
    lines = [ax.plot(x, [step.get(name, math.nan) for step in steps])[0] for name in names]
    if len(names) == 1:
        plain(ax.set_ylabel(names[0]))
    else:
        legend(ax, lines, names)
    return ax


def _numbers(theta: object) -> Iterator[tuple[str, float]]:
    for name, value in parameters(theta):
        if (array := np.asarray(value)).dtype.kind in "fiub":
            for at, x in np.ndenumerate(array):
                yield f"{name}{list(at) or ''}", float(x)
