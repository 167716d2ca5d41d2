"""Starts for EM: random clusterings, and a component for a group that a sample missed.

Neither kind depends on units or offsets: one compares only ratios of densities, and the other
standardises each column.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from fmodel.core import Bools, DataError, Floats, Ints, S, Theta, X
from fmodel.core._batches import Items, as_rows, each, is_row, reals_with_gaps, take
from fmodel.mixture._em import MixtureEm, Parameters
from fmodel.mixture._observations import Observations, observe

_SEED_WEIGHT = 4.0
"""A seed item outweighs all the others by this factor, so that its theta is near it but broad."""
_LLOYD_ITERATIONS = 5
"""Of k-means. Most of its gain comes in the first few, and EM does the rest."""
_TWO_HUMPS = 0.85
"""The share of a column's variance that lies between its sides. A uniform column has 0.75."""
_WIDEST_SPACING = (0.9, 4.0)
"""In a start, a spacing between a column's values counts for at most the one at this quantile,
times their number, times this factor. Beside Gaussian values that is about 50 sds."""
_FEW_FAR = 0.1
"""Values that such spacings cut off do not set their column's scale, if their share is less."""

Clustering: TypeAlias = Callable[[Floats, int, np.random.Generator], Ints]
"""From a weight for each item and a number k, to the cluster of each item."""


def _draw(chances: Floats, size: int, rng: np.random.Generator) -> Ints:
    cumulative = chances.cumsum()
    drawn: Ints = cumulative[:-1].searchsorted(rng.random(size) * cumulative[-1], side="right")
    return drawn


def by_likelihood(data: Observations[X, Theta, S]) -> Clustering:
    """k-means++ in the family's own terms, for items of any kind.

    A seed's theta is the overall one, pulled toward that item. Each next seed is likelier to be an
    item that the thetas so far favour little, and an item joins the seed that favours it most.
    """

    def fitted(weights: Floats) -> Floats:
        return data.log_densities(data.reader.mles(weights[None], None)).ravel()

    def cluster(weights: Floats, k: int, rng: np.random.Generator) -> Ints:
        overall = weights / weights.sum() + 1e-6 * (weights > 0) * data.weights / data.n
        members = weights >= data.weights * (weights.sum() / data.n / 2)
        usual, chances, favours = fitted(overall), weights, []
        for _ in range(k):
            pulled = overall.copy()
            pulled[_draw(chances, 1, rng)] += _SEED_WEIGHT
            lprs = fitted(pulled)
            ratios = np.subtract(lprs, usual, out=np.zeros(len(usual)), where=lprs != usual)
            favours.append(ratios.clip(-1e6, 1e6))
            best = np.max(favours, axis=0)
            chances = weights * (best[members].max() - best).clip(0) ** 2
        return np.asarray(np.argmax(favours, axis=0))

    return cluster


def by_distance(points: Floats) -> Clustering:
    """Greedy k-means++ and then Lloyd's iterations, on points with one row for each item."""
    lengths = (points * points).sum(axis=1)

    def distances(centres: Floats) -> Floats:
        own = (centres * centres).sum(axis=1, keepdims=True)
        squares: Floats = np.maximum(own - 2 * centres @ points.T + lengths, 0)
        return squares

    def cluster(weights: Floats, k: int, rng: np.random.Generator) -> Ints:
        centres = points[_draw(weights, 1, rng)]
        nearest = distances(centres)[0]
        for _ in range(k - 1):
            tried = points[_draw(weights * nearest, 2 + int(math.log(k)), rng)]
            options = np.minimum(nearest, distances(tried))
            best = int(np.argmin(options @ weights))
            centres, nearest = np.vstack([centres, tried[best]]), options[best]
        for _ in range(_LLOYD_ITERATIONS):
            members = (distances(centres).argmin(axis=0) == np.arange(k)[:, None]) * weights
            centres = members @ points / np.maximum(members.sum(axis=1), 1e-300)[:, None]
        return np.asarray(distances(centres).argmin(axis=0))

    return cluster


def two_humps(points: Floats, weights: Floats) -> Ints | None:
    """The sides of a column that plainly has two humps, which other columns could blur."""
    own = weights / weights.sum()
    deviations = points - own @ points
    between = (own @ np.abs(deviations)) ** 2 / np.maximum(own @ deviations**2, 1e-300)
    between[between > 1 - 1e-6] = 0.0  # a column of two values has no humps
    return (deviations[:, between.argmax()] > 0) * 1 if between.max() > _TWO_HUMPS else None


def _numeric_columns(items: Items[Any]) -> Iterator[Floats]:
    first = next(each(items))
    columns: tuple[Items[object], ...] = (items,)
    if is_row(first):
        with suppress(DataError):  # sequences of several lengths have no columns
            columns = as_rows(items, len(first)).columns
    for column in columns:
        with suppress(DataError):  # labels are no numbers
            yield reals_with_gaps(column)


def _varying_columns(data: Observations[X, Theta, S]) -> Iterator[tuple[Floats, Floats]]:
    """Each column's weights, and half of each value that has any, so that no spacing overflows."""
    for leaf in data.reader.leaves:
        for column in _numeric_columns(leaf.items):
            weights = data.weights * leaf.present * ~np.isnan(column)
            if len(halves := column[weights > 0] / 2) and np.ptp(halves) > 0:
                yield weights, halves


def _drawn_together(values: Floats) -> tuple[Floats, Ints]:
    """Each value's distance from the least, once the widest spacings have been narrowed; and how
    many of those lie below it. A far value stays apart, but rounds no other difference away.
    """
    distinct, places = np.unique(values, return_inverse=True)
    spacings, (quantile, factor) = np.diff(distinct), _WIDEST_SPACING
    usual = float(np.sort(spacings)[int(quantile * (len(spacings) - 1))])
    narrowed = np.minimum(spacings, factor * len(spacings) * usual)
    wide = (narrowed < spacings).cumsum()
    return np.append(0.0, narrowed.cumsum())[places], np.append(0, wide)[places]


def coordinates(data: Observations[X, Theta, S]) -> Floats | None:
    """The numbers that the model reads, standardised, with missing ones at 0; or None.

    A few far values do not set a column's scale, or its other differences would count for little.
    """
    found = []
    for weights, values in _varying_columns(data):
        (distances, groups), own = _drawn_together(values), weights[weights > 0] / weights.sum()
        usual = np.bincount(groups, own)[groups] >= _FEW_FAR
        if not usual.all() and usual.any() and np.ptp(distances[usual]) > 0:
            own = own * usual / (own @ usual)
        unit = distances / distances.max()
        unit -= own @ unit
        found.append(np.zeros(len(weights)))
        found[-1][weights > 0] = unit / math.sqrt(own @ unit**2)
    return np.column_stack(found) if found else None


def remote(data: Observations[X, Theta, S]) -> Bools:
    """The items that a very wide spacing parts from the bulk of some column, unless all are."""
    found = np.zeros(len(data.weights), np.bool_)
    for weights, values in _varying_columns(data):
        groups = _drawn_together(values)[1]
        found[weights > 0] |= groups != np.bincount(groups, weights[weights > 0]).argmax()
    return found & bool(data.weights[~found].any())


def clusterings(data: Observations[X, Theta, S]) -> tuple[Clustering, ...]:
    """Distance, where there is any, sees clusters that a broad first fit would blur."""
    points = coordinates(data)
    return (*([] if points is None else [by_distance(points)]), by_likelihood(data))


def shares_of(clusters: Ints, k: int, trace: Floats | float) -> Floats:
    """Clusters as shares. Each gets a trace of the others' items, so as not to rule them out."""
    shares: Floats = ((clusters == np.arange(k)[:, None]) + trace) / (1 + k * trace)
    return shares


_SEEDS, _PARTS = (8, 64, 512), 3
"""The new component is tried on so many of the worst items, and on each of a few parts of them."""
_ITERATIONS = 6
_CHUNK = 2**15  # the items whose shares are held at a time


def with_rare_group(
    data: Observations[X, Theta, S], at: Parameters[Theta], seed: int
) -> Parameters[Theta] | None:
    """The mixture with a new component in place of the one that is missed least, if one pays."""
    chunks, losses = [], data.n * np.log(np.maximum(1 - at.weights, 1e-12))
    for some in (slice(first, first + _CHUNK) for first in range(0, len(data.items), _CHUNK)):
        own, shares = MixtureEm(observe(data.model, data.items[some], once=True)).expect(at)
        losses -= np.log(np.maximum(1 - shares, 1e-12)) @ data.weights[some]
        chunks.append(own)
    densities = np.concatenate(chunks).clip(-1e300)
    worst = densities.argpartition(min(_SEEDS[-1], len(densities) - 1))[: _SEEDS[-1]]
    worst = worst[densities[worst].argsort()]
    few = observe(data.model, take(data.items, worst), data.weights[worst], data.estimator)
    with suppress(ArithmeticError, ValueError):  # a family with no floor can collapse
        gain, weight, theta = _best_addition(few, densities[worst], densities.max(), data.n, seed)
        if gain > (data.model.dof + 1) / 2 * math.log(data.n):
            rest = at.only([j for j in range(len(losses)) if j != losses.argmin()])
            weights = np.append(rest.weights * (1 - weight), weight)
            return Parameters(weights, (*rest.components, theta))
    return None


def _best_addition(
    few: Observations[X, Theta, S], densities: Floats, peak: float, n: float, seed: int
) -> tuple[float, float, Theta]:
    """The gain, the weight and the theta of one more component, by EM for that component alone.

    It counts as no sharper than the fit's ``peak``, so that closing in on an item gains nothing.
    """
    cluster, rng = clusterings(few)[0], np.random.default_rng(seed)
    seeds = []
    for size in _SEEDS:
        among = np.arange(len(densities)) < size
        parts = cluster(few.weights * among, _PARTS, rng)
        seeds += [among, *(among & (parts == j) for j in np.unique(parts[among]))]
    shares, thetas = np.array(seeds, np.float64), None
    for _ in range(_ITERATIONS):
        thetas, weights = few.estimates(shares, thetas), (shares @ few.weights / n).clip(1e-300)
        joint = np.log(weights)[:, None] + few.log_densities(thetas).clip(max=peak)
        mixed = np.logaddexp(joint, densities)
        shares = np.exp(joint - mixed)
    gains = (mixed - densities) @ few.weights - n * weights
    # One broad component over several groups gains the most in all, but less for each item.
    best = int(np.where(gains >= gains.max() / _PARTS, gains / weights, -math.inf).argmax())
    assert thetas is not None
    return float(gains[best]), min(float(weights[best]), 0.5), thetas[best]
