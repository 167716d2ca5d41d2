"""A mixture from a few fixed starts, for learners that fit one to thousands of subsets."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from fmodel.core import DataError, Floats, Ints, S, Theta, X
from fmodel.mixture._constants import FEW_VALUES, QUICK_RUNS, THOROUGH_RUNS
from fmodel.mixture._em import MixtureEm, Parameters, Run, Stopping, run_em
from fmodel.mixture._search._starts import by_distance, by_likelihood, coordinates, shares_of


def quick_fit(em: MixtureEm[X, Theta, S], k: int) -> Parameters[Theta]:
    """The best of a few starts. It is never worse than k copies of the family's own fit."""
    size = len(em.data.weights)
    single = em.maximise(np.ones((1, size)))
    densities = em.expect(single)[0]
    best, most = single.only([0] * k), float(densities @ em.data.weights)
    if k == 1 or size == 1:
        return best
    first, second = THOROUGH_RUNS if em.data.n <= FEW_VALUES else QUICK_RUNS
    runs: list[Run[Parameters[Theta], S]] = []
    for clusters in _clusterings(em, k, densities):
        with suppress(DataError, ArithmeticError):  # a family with no floor can collapse
            runs.append(
                run_em(em.step, em.maximise(shares_of(clusters, k, size)), Stopping(*first))
            )
    for run in sorted(runs, key=lambda run: -run.history[-1]):
        with suppress(DataError, ArithmeticError):
            run = run if run.converged else run_em(em.step, run.update.better, Stopping(*second))
            best = run.end if run.history[-1] > most else best
            break
    return best


def _clusterings(em: MixtureEm[X, Theta, S], k: int, densities: Floats) -> Iterator[Ints]:
    """By place, for components that lie apart; and by density, for those that lie within others."""
    data, rng = em.data, np.random.default_rng(0)
    points = coordinates(data)
    cluster = by_likelihood(data) if points is None else by_distance(points)
    for _ in range(k - 1):
        yield cluster(data.weights, k, rng)
    order = densities.argsort(kind="stable")
    ranks = (data.weights[order].cumsum() - data.weights[order] / 2)[order.argsort()]
    yield (ranks * k / data.n).astype(np.int64)
