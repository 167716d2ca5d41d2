"""The cost of the best segmentation against its number of changes."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fmodel.changepoint import PathStep
from fmodel.core import S, wrong_kind
from fmodel.plot._axes import GREY, axes, require_result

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
