"""Estimates over a stream."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from matplotlib.axes import Axes

from fmodel.core import Batch, DataError, LimitError
from fmodel.core._display import parameters
from fmodel.core._support import unique
from fmodel.plot._axes import axes, horizontal, legend, plain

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
