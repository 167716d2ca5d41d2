"""Starts for EM: random clusterings, and a component for a group that a sample missed.

No clustering depends on units or offsets: one compares only densities, and the other standardises
each column.
"""

import math
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fmodel.core import Batch, Bools, DataError, Floats, Ints, S, Theta, X
from fmodel.core._batches import Items, as_rows, each, is_row, reals_with_gaps, take
from fmodel.mixture._components import in_chunks
from fmodel.mixture._em import Em, Parameters, normalised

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
_SEEDS, _PARTS, _ITERATIONS = (8, 64, 512), 3, 6
"""A rare group is sought in so many of the worst items, and in each of a few parts of them."""

Clustering: TypeAlias = Callable[[Floats, int, np.random.Generator], Ints]
"""From a weight for each item and a number k, to the cluster of each item."""


def _draw(chances: Floats, size: int, rng: np.random.Generator) -> Ints:
    cumulative = chances.cumsum()
    drawn: Ints = cumulative[:-1].searchsorted(rng.random(size) * cumulative[-1], side="right")
    return drawn


def by_likelihood(em: Em[X, Theta, S], weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    """k-means++ in the family's own terms, for items of any kind.

    A seed's theta is the overall one, pulled toward that item. Each next seed is likelier to be an
    item that the thetas so far favour little, and an item joins the seed that favours it most.
    """

    def fitted(own: Floats) -> Floats:
        return em.log_densities(em.reader.mles(own[None], ())).ravel()

    overall = weights / weights.sum() + 1e-6 * (weights > 0) * em.weights / em.n
    members = weights >= em.weights * (weights.sum() / em.n / 2)
    usual, chances = fitted(overall), weights
    best, clusters = np.full(len(usual), -math.inf), np.zeros(len(usual), np.int64)
    for j in range(k):
        lprs = fitted(overall + _SEED_WEIGHT * (np.arange(len(usual)) == _draw(chances, 1, rng)))
        ratios = np.subtract(lprs, usual, out=np.zeros(len(usual)), where=lprs != usual)
        favour = ratios.clip(-1e6, 1e6)
        clusters[favour > best], best = j, np.maximum(best, favour)
        chances = weights * (best[members].max() - best).clip(0) ** 2
    return clusters


def by_distance(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Greedy k-means++ and then Lloyd's iterations, on points with one row for each item."""
    lengths = (points * points).sum(axis=1)

    def distances(centres: Floats) -> Floats:
        own = (centres * centres).sum(axis=1, keepdims=True)
        squares: Floats = np.maximum(own - 2 * centres @ points.T + lengths, 0)
        return squares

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


def two_humps(points: Floats, weights: Floats) -> Ints | None:
    """The sides of a column that plainly has two humps, which other columns could blur."""
    own = weights / weights.sum()
    deviations = points - own @ points
    between = (own @ np.abs(deviations)) ** 2 / np.maximum(own @ deviations**2, 1e-300)
    between[between > 1 - 1e-6] = 0.0  # a column of two values has no humps
    return (
        (deviations[:, between.argmax()] > 0) * 1 if between.max(initial=0) > _TWO_HUMPS else None
    )


def numeric_columns(em: Em[X, Theta, S]) -> Iterator[Floats]:
    """Each column of numbers that the model reads, with NaN for an item that does not count."""
    for part in em.factors:
        first = next(each(part.items))
        columns: tuple[Items[object], ...] = (part.items,)
        if isinstance(first, Sized) and is_row(first):
            with suppress(DataError):  # sequences of several lengths have no columns
                columns = as_rows(part.items, len(first)).columns
        for column in columns:
            with suppress(DataError):  # labels are no numbers
                yield np.where(em.weights * part.present > 0, reals_with_gaps(column), np.nan)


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


class Geometry(NamedTuple):
    """Where the items lie, and the ways to cluster them."""

    points: Floats
    """The numbers that the model reads, standardised, with missing ones at 0. It may have none."""
    remote: Bools
    """The items that a very wide spacing parts from the bulk of some column, unless all are."""
    clusterings: Sequence[Clustering]
    """Distance, where there is any, sees clusters that a broad first fit would blur."""


def geometry(em: Em[X, Theta, S]) -> Geometry:
    """A few far values do not set a column's scale, or its other differences would not count."""
    columns, remote = [], np.zeros(len(em.weights), np.bool_)
    for column in numeric_columns(em):
        known = ~np.isnan(column)
        halves = column[known] / 2  # so that no spacing overflows
        if not (len(halves) and np.ptp(halves) > 0):
            continue
        (distances, groups), own = _drawn_together(halves), normalised(em.weights[known])
        sizes = np.bincount(groups, own)
        remote[known] |= groups != sizes.argmax()
        if (usual := sizes[groups] >= _FEW_FAR).any() and np.ptp(distances[usual]) > 0:
            own = normalised(own * usual)
        unit = distances / distances.max()
        unit -= own @ unit
        columns.append(np.zeros(len(column)))
        columns[-1][known] = unit / math.sqrt(own @ unit**2)
    points = np.reshape(columns, (len(columns), len(remote))).T
    ways: list[Clustering] = [partial(by_distance, points)] if columns else []
    ways.append(partial(by_likelihood, em))
    return Geometry(points, remote & bool(em.weights[~remote].any()), ways)


def shares_of(clusters: Ints, k: int, trace: Floats | float) -> Floats:
    """Clusters as shares. Each gets a trace of the others' items, so as not to rule them out."""
    shares: Floats = ((clusters == np.arange(k)[:, None]) + trace) / (1 + k * trace)
    return shares


def rare_group(em: Em[X, Theta, S], seed: int, at: Parameters[Theta]) -> tuple[float, Theta] | None:
    """The weight and theta of one more component, if one pays on the items that fit worst.

    It comes from EM for that component alone. It counts as no sharper than the fit's peak, so that
    closing in on an item gains nothing.
    """

    def lprs(items: Items[X]) -> Floats:
        return Em(em.model, items, once=True).expect(at)[0].clip(-1e300)

    densities = np.concatenate([*in_chunks(lprs, em.items)])
    worst = densities.argpartition(min(_SEEDS[-1], len(densities) - 1))[: _SEEDS[-1]]
    worst = worst[densities[worst].argsort()]
    few = Em(em.model, take(em.items, worst), em.weights[worst], em.estimator)
    peak, densities = densities.max(), densities[worst]
    cluster, rng, seeds = geometry(few).clusterings[0], np.random.default_rng(seed), []
    for size in _SEEDS:
        among = np.arange(len(densities)) < size
        parts = cluster(few.weights * among, _PARTS, rng)
        seeds += [among, *(among & (parts == j) for j in np.unique(parts[among]))]
    shares = np.array(seeds, np.float64)
    thetas: Batch[Theta] = ()
    for _ in range(_ITERATIONS):
        thetas, sizes = few.estimates(shares, thetas), (shares @ few.weights).clip(1e-200)
        joint = np.log(sizes / em.n)[:, None] + few.log_densities(thetas).clip(max=peak)
        mixed = np.logaddexp(joint, densities)
        shares = np.exp(joint - mixed)
    gains = (mixed - densities) @ few.weights - sizes
    # One broad component over several groups gains the most in all, but less for each item.
    best = int(np.where(gains >= gains.max() / _PARTS, gains / sizes, -math.inf).argmax())
    pays = gains[best] > (em.model.dof + 1) / 2 * math.log(em.n)
    return (min(sizes[best] / em.n, 0.5), list(thetas)[best]) if pays else None
