"""The law of one number, from nothing but a function that gives its log-density."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial import legendre

from fmodel._engine._distribution import Law, inverse
from fmodel._engine._layouts import UNFIT
from fmodel.core import CapabilityError, Floats, Ints, LimitError

Density: TypeAlias = Callable[[Any], Floats]
"""The logarithm of the density, or of the probability, of each of some numbers."""
_Reading: TypeAlias = Callable[[Density], tuple[Law, float]]
"""The law of a density over some range of numbers, and its total probability there."""

_OFFSETS = np.geomspace(2.0**-100, 2.0**100, 401)
"""Panels grow away from each landmark, so that they suit any scale and any tail."""
_NODES, _WEIGHTS = legendre.leggauss(8)
_INTEGRAL = legendre.legint((legendre.legvander(_NODES, 7) * (np.arange(8) + 0.5)).T, lbnd=-1)
"""From the masses at a panel's nodes to the Legendre series of its mass up to any place."""
_MOST_COUNTS = 2**22
_UNSEEN = (1e-25, 1e-12)  # the probability of a tail that is left out of the moments
_NEGLIGIBLE = 36.0  # nats below the peak
_EXACTLY, _ROUGHLY = 1e-5, 0.05
"""How far a total may be from 1. A jump within a panel costs a few percent."""


def tolerant(lprs: Density) -> Density:
    """The same function, but ``-inf`` where it fails or is NaN, which is outside the support."""

    def safely(xs: Floats) -> Floats:
        with suppress(*UNFIT), np.errstate(all="ignore"):
            return np.nan_to_num(lprs(xs), nan=-np.inf, neginf=-np.inf, posinf=-np.inf)
        if len(xs) == 1 or max(safely(xs[i, None])[0] for i in (0, len(xs) // 2, -1)) == -np.inf:
            return np.full(len(xs), -np.inf)
        return np.concatenate(list(map(safely, np.array_split(xs, 2))))

    return safely


def _peak(lprs: Density, landmarks: Sequence[float], *, whole: bool = False) -> float:
    """The likeliest value, from a coarse grid and then ever finer ones."""
    grid = np.concatenate([-_OFFSETS, _OFFSETS, [0.0, *landmarks]])
    for _ in range(12):
        grid = np.unique(np.rint(grid.clip(0, 2.0**53)).astype(np.int64) if whole else grid)
        best = int(lprs(grid).argmax())
        peak = float(grid[best])
        grid = np.append(np.linspace(grid[max(best - 1, 0)], grid[best : best + 2][-1], 65), peak)
    return peak


def of_counts(lprs: Density, landmarks: Sequence[float]) -> tuple[Law, float]:
    """The law of a count, and the sum of the probabilities, by which they were divided."""
    peak, reach = round(_peak(lprs, landmarks, whole=True)), 32
    while True:
        values = np.arange(max(peak - reach, 0), peak + reach)
        found = lprs(values)
        ends = max(found[-1], found[0] if values[0] else -np.inf)
        if ends <= found.max() - _NEGLIGIBLE or found.max() > 1:  # which is no probability
            break
        if (reach := 4 * reach) > _MOST_COUNTS:
            raise LimitError(f"the predicted count ranges over more than {_MOST_COUNTS:,} values")
    masses = np.exp(found)
    return of_points(lprs, values.astype(np.float64), masses), float(masses.sum())


def of_points(lprs: Density, values: Floats, masses: Floats) -> Law:
    """The law of a number that has one of these values, which ascend."""
    steps = np.append(0.0, masses.cumsum()) / max(masses.sum(), 5e-324)

    def cdf(xs: Floats) -> Floats:
        return np.asarray(steps[values.searchsorted(xs, "right")])

    def quantile(qs: Floats) -> Floats:
        return np.asarray(values.take(steps[1:].searchsorted(qs), mode="clip"))

    return _law(lprs, cdf, quantile, values, masses)


def of_reals(
    lprs: Density, landmarks: Sequence[float], atoms: Sequence[float] = ()
) -> tuple[Law, float]:
    """The law of a real number by Gauss's quadrature, and its total probability."""

    def smooth(xs: Floats) -> Floats:
        return np.where(np.isin(xs, atoms), -np.inf, lprs(xs))

    centres = np.array([0.0, _peak(smooth, landmarks), *landmarks[:8]])[:, None]
    edges = np.unique([centres - _OFFSETS, centres + _OFFSETS])
    halves = np.diff(edges)[:, None] / 2
    points = edges[:-1, None] + halves * (1 + _NODES)
    masses = np.exp(smooth(points.ravel())).reshape(points.shape) * halves * _WEIGHTS
    lumps = np.exp(lprs(np.array(atoms))) if atoms else np.zeros(0)
    total = max(float(masses.sum() + lumps.sum()), 5e-324)
    below = np.append(0.0, masses.sum(axis=1).cumsum())
    steps = (below + np.greater_equal.outer(edges, atoms) @ lumps) / total

    def cdf(xs: Floats) -> Floats:
        places = edges[1:-1].searchsorted(xs := xs.clip(edges[0], edges[-1]), "right")
        along, series = (xs - edges[places]) / halves[places, 0] - 1, _INTEGRAL @ masses[places].T
        mass = below[places] + legendre.legval(along, series, tensor=False).clip(0)
        mass = mass.clip(max=below[places + 1])
        return np.asarray((mass + np.greater_equal.outer(xs, atoms) @ lumps) / total).clip(0, 1)

    def quantile(qs: Floats) -> Floats:
        after = steps.searchsorted(qs).clip(1, len(edges) - 1)
        found = inverse(cdf, qs, edges[after - 1], edges[after])
        for atom, lump in zip(atoms, lumps / total, strict=True):
            top = cdf(np.array([atom]))
            found[(top - lump < qs) & (qs <= top)] = atom
        return found

    order = (values := np.append(points, atoms)).argsort(kind="stable")
    return _law(lprs, cdf, quantile, values[order], np.append(masses, lumps)[order]), total


def _law(
    lprs: Density,
    cdf: Callable[[Floats], Floats],
    quantile: Callable[[Floats], Floats],
    points: Floats,
    masses: Floats,
) -> Law:
    tails = np.minimum(masses.cumsum(), masses[::-1].cumsum()[::-1]) / max(masses.sum(), 5e-324)

    def expected(values: Floats, rows: Ints) -> Floats:
        """It is infinite if the far tails still add to it, wherever they are cut off."""
        for unseen in _UNSEEN:
            terms = np.where(tails > unseen, masses, 0.0) * values
            far = (tails < 1000 * unseen) | (np.abs(points) > 2.0**90)
            if np.abs(terms[far]).sum() <= 0.01 * np.abs(terms).sum():
                return np.full(len(rows), terms.sum() / masses.sum())
        return np.full(len(rows), np.inf)

    def mean(rows: Ints) -> Floats:
        found = expected(points, rows)
        return np.where(found == np.inf, np.nan, found)

    def variance(rows: Ints) -> Floats:
        return expected((points - np.nan_to_num(mean(np.zeros(1, np.int64)))) ** 2, rows)

    return Law(
        1,
        lambda rows, xs: lprs(xs),
        lambda rows, xs: cdf(xs),
        lambda rows, qs: quantile(qs),
        lambda rows, rng: quantile(rng.random(len(rows))),
        mean,
        variance,
    )


@np.errstate(all="ignore")
def of_density(
    lprs: Density,
    guide: Density,
    support: str | None,
    landmarks: Sequence[float],
    atoms: Sequence[float] = (),
) -> Law:
    """The law of a density, on the first range of numbers over which ``guide`` adds up to 1.

    The guide is the density at one theta, which is exact where an evidence may be approximate. A
    formula need not rule out the values that are no items, such as a waiting time below 0.
    """

    def within(density: Density, low: float, high: float) -> Density:
        return lambda xs: np.where((low <= xs) & (xs <= high), tolerant(density)(xs), -np.inf)

    def reals(low: float, atoms: Sequence[float]) -> _Reading:
        return lambda density: of_reals(within(density, low, np.inf), landmarks, atoms)

    def counts(low: float, high: float) -> _Reading:
        return lambda density: of_counts(within(density, low, high), landmarks)

    # A wide count's formula also integrates to 1, so the order matters. A factorial fails at -1,
    # which puts counts first. Otherwise they are slow to sum, and need a formula that grows there.
    before, at_zero = (tolerant(guide)(np.array([x]))[0] for x in (-1, 0))
    of_whole = [counts(0, np.inf), counts(1, np.inf)]
    readings = [reals(-np.inf, atoms), reals(-np.inf, [0.0])]
    if support == "counts":
        readings = [*of_whole, counts(0, 1)]
    elif support is None and before == -np.inf:
        readings += [*of_whole, reals(0, atoms), counts(0, 1)]
    else:
        readings += [reals(0, atoms), counts(0, 1), *(of_whole if before > at_zero else [])]

    def totals() -> Iterator[tuple[_Reading, Law, float]]:
        for reading in readings[1:]:
            with suppress(LimitError):
                yield reading, *reading(guide)

    first = readings[0], *readings[0](guide)
    exact = (own for own in chain([first], totals()) if abs(own[2] - 1) < _EXACTLY)
    reading, law, total = next(exact, first)
    if not abs(total - 1) < _ROUGHLY:
        raise CapabilityError(
            f"the model's density adds up to {total:.3g} over its numbers, and not to 1, so it has "
            "no quantiles; give lpr every term, or describe the model's support"
        )
    return law if lprs is guide else reading(lprs)[0]
