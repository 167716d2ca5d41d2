"""The probability of a change at each position of a series."""

import numpy as np
from matplotlib.axes import Axes

from fmodel.changepoint import ChangePosterior
from fmodel.core import Batch, DataError, S, Theta
from fmodel.plot._axes import GREY, axes, horizontal, numeric_columns, plain, require_result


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
    if len(chances := require_result(posterior, ChangePosterior).probabilities) != len(data):
        raise DataError(f"the data has {len(data)} items and the posterior {len(chances)}")
    columns, ax = numeric_columns(data), axes(ax)
    x, behind = horizontal(ax, posterior.index), ax.twinx()
    behind.plot(x, np.column_stack(list(columns.values())), color=GREY, linewidth=0.7)
    plain(behind.set_ylabel(", ".join(columns)))
    ax.vlines(x[chances > 1e-3], 0, chances[chances > 1e-3], color="C3")
    ax.set(ylim=(0, 1), ylabel="probability of a change", zorder=1, frame_on=False)
    return ax
