"""Ways to deal the items into k groups, from which EM can start.

Neither depends on units or offsets: one compares only ratios of densities, and the other
standardises each column.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from fmodel.core import DataError, Floats, Ints, Theta
from fmodel.core._batches import Items, as_rows, each, gaps, is_row, reals, take
from fmodel.mixture._views import View

Dealer: TypeAlias = Callable[[Floats, int, np.random.Generator], Ints]
"""``deal(pool, k, rng)``: a group for each item, where ``pool`` says how much each item counts."""

_PULL = 4.0  # a seed outweighs the whole pool by this factor


def _draw(chances: Floats, size: int, rng: np.random.Generator) -> Ints:
    cumulative = chances.cumsum()
    drawn: Ints = cumulative[:-1].searchsorted(rng.random(size) * cumulative[-1])
    return drawn


def by_likelihood(view: View[Theta]) -> Dealer:
    """k-means++ in the family's own terms, for items of any kind.

    A seed's theta is the pool's, pulled toward that item. Each next seed is likelier to be an item
    that the thetas so far favour little, and an item joins the seed that favours it most.
    """

    def deal(pool: Floats, k: int, rng: np.random.Generator) -> Ints:
        floor = (pool + 1e-6 * pool.mean()) / pool.sum()
        usual, chances, favours = view.lprs(view.estimate(floor)), pool, []
        for _ in range(k):
            pulled, seed = floor.copy(), _draw(chances, 1, rng)
            pulled[seed] += _PULL
            lprs = view.lprs(view.estimate(pulled))
            ratios = np.subtract(lprs, usual, out=np.zeros(len(pool)), where=lprs != usual)
            favours.append(ratios.clip(-1e6, 1e6))
            best = np.max(favours, axis=0)
            chances = pool * (best[pool >= pool.mean() / 2].max() - best).clip(0) ** 2
        groups: Ints = np.argmax(favours, axis=0)
        return groups

    return deal


def by_distance(points: Floats) -> Dealer:
    """Greedy k-means++ and then Lloyd's iterations, on points with one row an item."""
    lengths = (points * points).sum(axis=1)

    def distances(centres: Floats) -> Floats:
        own = (centres * centres).sum(axis=1, keepdims=True)
        squares: Floats = np.maximum(own - 2 * centres @ points.T + lengths, 0)
        return squares

    def deal(pool: Floats, k: int, rng: np.random.Generator) -> Ints:
        centres = points[_draw(pool, 1, rng)]
        nearest = distances(centres)[0]
        for _ in range(k - 1):
            tried = points[_draw(pool * nearest, 2 + int(math.log(k)), rng)]
            options = np.minimum(nearest, distances(tried))
            best = int(np.argmin(options @ pool))
            centres, nearest = np.vstack([centres, tried[best]]), options[best]
        for _ in range(5):
            members = (distances(centres).argmin(axis=0) == np.arange(k)[:, None]) * pool
            centres = members @ points / np.maximum(members.sum(axis=1), 1e-300)[:, None]
        groups: Ints = distances(centres).argmin(axis=0)
        return groups

    return deal


def coordinates(items: Items[object]) -> Floats | None:
    """The columns that hold numbers and vary, standardised, with gaps at 0; or None."""
    first, found = next(each(items)), []
    columns: tuple[Items[object], ...] = (items,)
    if is_row(first):
        with suppress(DataError):  # sequences of several lengths have no columns
            columns = as_rows(items, len(first)).columns  # type: ignore[arg-type]
    for column in columns:
        with suppress(DataError):  # nor do labels count
            kept = np.flatnonzero(~gaps(column))
            halves = reals(take(column, kept)) / 2
            if len(kept) and (extent := np.ptp(halves)) > 0:
                unit = (halves - halves.min()) / extent
                found.append(np.zeros(len(items)))
                found[-1][kept] = (unit - unit.mean()) / unit.std()
    return np.column_stack(found) if found else None


def dealers(view: View[Theta], items: Items[object]) -> tuple[Dealer, ...]:
    """Distance, where there is any, sees clusters that a broad first fit would blur."""
    points = coordinates(items)
    return (by_likelihood(view),) if points is None else (by_distance(points), by_likelihood(view))


def dealt(deal: Dealer, pool: Floats, k: int, rng: np.random.Generator) -> Floats:
    """The pool in k shares. Each also gets a trace of it all, so that none rules an item out."""
    shares: Floats = ((deal(pool, k, rng) == np.arange(k)[:, None]) + 0.1 / pool.sum()) * pool
    return shares
