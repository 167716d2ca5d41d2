"""A series, and after it a forecast with its interval."""

import numpy as np
from matplotlib.axes import Axes

from fmodel._engine import Predictive
from fmodel.core import Batch, Floats
from fmodel.plot._axes import GREY, axes, horizontal, numeric_columns, plain, require_result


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
    (*_, (name, values)), ax = numeric_columns(data).items(), axes(ax)
    index = getattr(data, "index", ()) if hasattr(data, "iloc") else range(len(values))
    (line,) = ax.plot(horizontal(ax, index), values, color=GREY, linewidth=0.8)
    past = np.asarray(line.get_xdata(orig=False), dtype=np.float64)
    x = past[-1] + (np.ptp(past) / max(len(past) - 1, 1) or 1) * np.arange(1, len(low) + 1)
    ax.plot(x, steps.mean, ".-" if len(x) == 1 else "-", linewidth=1.2, label="forecast")
    ax.fill_between(x, low, high, color="C0", alpha=0.25, label=f"{100 * level:g}% interval")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    plain(ax.set_ylabel(name))
    return ax
