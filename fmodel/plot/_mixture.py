"""A mixture over its data."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from fmodel.core import Batch, DataError, Floats, S, Theta, X
from fmodel.core._batches import as_items, each, is_row
from fmodel.mixture import Mixture
from fmodel.plot._axes import axes, legend, numeric_columns, plain, require_result

_MOST_DOTS = 20_000


def plot_mixture(data: Batch[X], mixture: Mixture[X, Theta, S], *, ax: Axes | None = None) -> Axes:
    """For numbers, a histogram under each component's density.

    For rows, the first two columns of numbers, coloured by component. An ellipse at two standard
    deviations surrounds each component's share of them.

    >>> from fmodel import run
    >>> from fmodel.mixture import fit_mixture
    >>> from fmodel.models import Poisson
    >>> counts = [0, 1, 2, 1, 30, 34]
    >>> plot_mixture(counts, run(fit_mixture(counts, Poisson()))).get_title()
    '2 components'
    """
    weights = require_result(mixture, Mixture).weights
    columns, ax = numeric_columns(data), axes(ax, 6, 4)
    names, (x, *others) = list(columns), columns.values()
    if others:
        handles = _scatter(ax, x, others[0], mixture.responsibilities(data))
    elif any(map(is_row, each(as_items(data)[:1]))):
        handles = _stacked(ax, x, mixture.responsibilities(data))
    else:
        handles = _densities(ax, x[~np.isnan(x)], mixture)
    plain(ax.set_xlabel(names[0]), ax.set_ylabel(names[1] if others else "density"))
    legend(ax, handles, [f"{j}: {weight:.0%}" for j, weight in enumerate(weights)])
    ax.set_title(f"{len(weights)} component{'s' * (len(weights) > 1)}")
    return ax


def _bins(x: Floats) -> list[float]:
    """Whole numbers get bins of a whole width, so that none is cut in two."""
    low, high = np.nanmin(x), np.nanmax(x)
    count = int(np.clip(1.5 * np.sqrt(len(x)), 8, 60))
    if (np.nan_to_num(x) % 1).any():
        return list(np.histogram_bin_edges([low, high], count).tolist())
    width = np.ceil((high - low + 1) / count)
    return list(np.arange(low - 0.5, high + width, width).tolist())


def _densities(ax: Axes, x: Floats, mixture: Mixture[Any, Theta, Any]) -> list[Artist]:
    ax.hist(x, _bins(x), density=True, color="0.85")
    grid = _grid(x, mixture)
    pairs = zip(mixture.weights, mixture.components, strict=True)
    curves = [weight * np.exp(mixture.family.lprs(theta, grid.tolist())) for weight, theta in pairs]
    marker = "." if len(grid) < 60 else ""
    lines = [ax.plot(grid, y, color=f"C{j}", marker=marker)[0] for j, y in enumerate(curves)]
    ax.plot(grid, sum(curves), color="black", linewidth=0.8, linestyle="--")
    return list(lines)


def _grid(x: Floats, mixture: Mixture[Any, Theta, Any]) -> Floats:
    """Where to draw the density: at whole numbers if the data is, and only where it is defined."""
    grid = np.linspace(x.min(), x.max(), 400)
    if not (x % 1).any():
        grid = np.unique(grid.round()).astype(np.int64)
    try:
        mixture.family.ss(grid.tolist())
    except DataError:
        return np.unique(x)
    return grid


def _stacked(ax: Axes, x: Floats, shares: Floats) -> list[Artist]:
    kept, k = ~np.isnan(x), shares.shape[1]
    colours, weights = [f"C{j}" for j in range(k)], list(shares[kept].T)
    ax.hist([x[kept]] * k, _bins(x), weights=weights, stacked=True, density=True, color=colours)
    return [Patch(color=colour) for colour in colours]


def _scatter(ax: Axes, x: Floats, y: Floats, shares: Floats) -> list[Artist]:
    kept = ~np.isnan(x + y)
    points, shares = np.column_stack([x, y])[kept], shares[kept]
    thinned = slice(None, None, 1 + len(points) // _MOST_DOTS)
    labels, size = shares[thinned].argmax(axis=1), 12 if len(points) < 2000 else 2
    for j, weights in enumerate(shares.T):
        own = points[thinned][labels == j]
        ax.scatter(own[:, 0], own[:, 1], s=size, color=f"C{j}", alpha=0.7, linewidths=0)
        if weights.sum() > 0:
            spreads, directions = np.linalg.eigh(np.cov(points.T, aweights=weights, ddof=0))
            turn = np.linspace(0, 2 * np.pi, 100)
            ring = 2 * np.sqrt(np.abs(spreads)) * np.column_stack([np.cos(turn), np.sin(turn)])
            ring = ring @ directions.T + np.average(points, axis=0, weights=weights)
            ax.plot(ring[:, 0], ring[:, 1], color=f"C{j}", linewidth=1.2)
    return [Patch(color=f"C{j}") for j in range(shares.shape[1])]
