"""A series with the likeliest path of a hidden Markov model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from fmodel.core import Batch, DataError, S, Theta, X
from fmodel.core._display import named_brief
from fmodel.hmm import Hmm
from fmodel.plot._axes import (
    axes,
    horizontal,
    legend,
    numeric_columns,
    plain,
    require_result,
    wrapped,
)

_COLOURS = 10  # in matplotlib's cycle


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
    path = require_result(hmm, Hmm).predict(data, lengths=lengths)
    *_, (name, values) = numeric_columns(data).items()
    if index is None:
        index = getattr(data, "index", ()) if hasattr(data, "iloc") else range(len(path))
    if len(index) != len(path):
        raise DataError(f"there are {len(index)} labels for {len(path)} items; give one each")
    ax = axes(ax)
    x = horizontal(ax, index)
    (line,) = ax.plot(x, values, color="0.2", linewidth=0.9)
    at = np.asarray(line.get_xdata(orig=False), dtype=np.float64)
    edges = np.concatenate([at[:1], (at[1:] + at[:-1]) / 2, at[-1:]])
    firsts = np.flatnonzero(np.diff(path, prepend=-1))
    spans = np.column_stack([edges[firsts], np.diff(edges[[*firsts, -1]])])
    bands = []
    for state in range(len(hmm.states)):
        style = {"facecolor": f"C{state % _COLOURS}", "alpha": 0.3, "linewidth": 0}
        own = spans[path[firsts] == state].tolist()
        ax.broken_barh(own, (0, 1), transform=ax.get_xaxis_transform(), **style)  # type: ignore[arg-type]
        bands.append(Patch(**style))  # type: ignore[arg-type]
    thetas = (named_brief(hmm.family, theta, hmm.columns) for theta in hmm.states)
    legend(ax, bands, [wrapped(f"state {j}: {text}", 60, 1) for j, text in enumerate(thetas)])
    if (box := ax.get_legend()) is not None:  # its patches must stand out from the bands
        box.set_frame_on(True)
    plain(ax.set_ylabel(name))
    return ax
