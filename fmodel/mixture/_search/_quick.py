"""A mixture from a few fixed starts, for learners that fit one to thousands of subsets."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np

from fmodel.core import DataError, Floats, Ints, S, Theta, X
from fmodel.mixture._constants import FEW_ITEMS, QUICK_RUNS, QUICK_TRACE
from fmodel.mixture._em import MixtureEm, Parameters, Run, Stopping, run_em
from fmodel.mixture._observations import Observations
from fmodel.mixture._search._starts import by_distance, by_likelihood, coordinates, shares_of


def quick_fit(em: MixtureEm[X, Theta, S], k: int) -> Parameters[Theta]:
    """The best fit from a few starts, to distinct items in their sorted order.

    It is never worse than k copies of the family's own fit.
    """
    size, (first, second) = len(em.data.weights), QUICK_RUNS
    single = em.maximise(np.ones((1, size)))
    if k == 1 or size == 1:
        return single.only([0] * k)
    densities = em.expect(single)[0]
    runs: list[Run[Parameters[Theta], S]] = []
    for clusters in _clusterings(em.data, k, densities):
        with suppress(DataError, ArithmeticError):  # a family with no floor can collapse
            start = em.maximise(shares_of(clusters, k, QUICK_TRACE / size))
            runs.append(run_em(em.step, start, Stopping(*first)))
    for run in sorted(runs, key=lambda run: -run.history[-1]):
        with suppress(DataError, ArithmeticError):
            last = run if run.converged else run_em(em.step, run.update.better, Stopping(*second))
            if last.history[-1] > densities @ em.data.weights:
                return last.end
    return single.only([0] * k)


def _clusterings(data: Observations[X, Theta, S], k: int, densities: Floats) -> Iterator[Ints]:
    """By place, for components that lie apart; and by density, for one that lies within another."""
    rng, points, size = np.random.default_rng(0), coordinates(data), len(densities)
    cluster = by_likelihood(data) if points is None else by_distance(points)
    yield from (cluster(data.weights, k, rng) for _ in range(k - 1))
    order = densities.argsort(kind="stable")
    middles = data.weights[order].cumsum() - data.weights[order] / 2
    yield np.floor(middles * k / data.n).astype(np.int64)[order.argsort()]
    if max(data.n, size) <= FEW_ITEMS:
        ways = list(combinations(range(1, size), k - 1))
        for cuts in ways[:: 1 + len(ways) // (2 * FEW_ITEMS)]:
            yield np.searchsorted(cuts, np.arange(size), side="right")
