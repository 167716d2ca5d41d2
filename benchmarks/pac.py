"""Learning from positive queries at scale, with the queries used beside the paper's bounds.

No other library has these learners. The peer is the plain oracle of docs/writing-an-oracle.md,
which evaluates every query at every point, where ours recognises a batch of monomials.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from returns.io import IOSuccess

from benchmarks._report import Table
from fmodel import Effect, Floats, pac, run

N, POINTS, EPSILON = 20, 100_000, 0.01
Oracles = tuple[pac.PositiveStat, pac.UnlabeledStat]


@dataclass(frozen=True)
class Problem:
    name: str
    k: int
    target: pac.Concept
    learner: pac.SqLearner[pac.Concept]
    weight: pac.WeightEstimator
    bounds: Callable[[int, float], tuple[int, float]]
    """The paper's most queries and finest tolerance for the weight, from N = (2n)^k and ε."""


PROBLEMS = [
    Problem(
        "3-DNF of 10 terms",
        3,
        pac.random_dnf(N, 3, 10),
        pac.dnf_learner(N, 3),
        pac.dnf_weight(N, 3),
        lambda size, epsilon: (2 * size, epsilon / (8 * size**2)),
    ),
    Problem(
        "2-decision list of 20 rules",
        2,
        pac.random_decision_list(N, 2, 20),
        pac.decision_list_learner(N, 2),
        pac.decision_list_weight(N, 2),
        lambda size, epsilon: (
            size * (size + 1) // 2 + 2 * size,
            epsilon * (epsilon / (25 * size)) ** 2 / 64,
        ),
    ),
]


def exact(f: pac.Concept, mu: pac.Distribution) -> Oracles:
    return pac.exact_positive_stat(f, mu), pac.exact_unlabeled_stat(mu)


def worst(f: pac.Concept, mu: pac.Distribution) -> Oracles:
    positive, unlabeled = exact(f, mu)
    return pac.worst_case(positive), pac.worst_case(unlabeled)


def plain(f: pac.Concept, mu: pac.Distribution) -> Oracles:
    def over(nu: pac.Distribution) -> Callable[[pac.Queries, float], Effect[Floats]]:
        def ask(queries: pac.Queries, tolerance: float) -> Effect[Floats]:
            cuts = range(500, len(nu.points), 500)
            blocks = zip(np.split(nu.points, cuts), np.split(nu.weights, cuts), strict=True)
            sums = [queries(x, np.ones(len(x), dtype=np.bool_)) @ w for x, w in blocks]
            return IOSuccess(np.sum(sums, axis=0))

        return ask

    return pac.PositiveStat(over(mu.given(f))), pac.UnlabeledStat(over(mu))


def timed(problem: Problem, mu: pac.Distribution, oracles: Oracles) -> tuple[float, float, float]:
    """Seconds, the peak of allocated megabytes, and the error."""
    tracemalloc.start()
    start = time.process_time()
    h = run(pac.sq_to_posq(problem.learner, problem.weight)(*oracles, EPSILON))
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6, mu.error(problem.target, h)


def speed(mu: pac.Distribution) -> Table:
    rows: list[list[object]] = []
    for problem in PROBLEMS:
        kinds = {"exact": exact, "worst-case": worst, "plain": plain}
        runs = {name: timed(problem, mu, make(problem.target, mu)) for name, make in kinds.items()}
        for name, (seconds, megabytes, error) in runs.items():
            ratio = seconds / runs["plain"][0]
            rows.append([problem.name, name, seconds, ratio, megabytes, error])
    return Table(
        f"Learning from positive queries: {N} variables, {POINTS:,} weighted points, ε = {EPSILON}",
        ["concept", "oracles", "seconds", "ratio to plain", "peak MB allocated", "error"],
        rows,
    )


def usage(problem: Problem, mu: pac.Distribution) -> Iterator[list[object]]:
    """The weight alone, and then the whole learner.

    The paper does not count an SQ learner's queries. Its Theorem 1 answers each of them by three
    queries and a run of the weight, at a quarter of the tolerance.
    """
    f, size = problem.target, (2 * N) ** problem.k
    stat, sq_usage = pac.recorded(pac.exact_stat(f, mu))
    run(problem.learner(stat, EPSILON))
    most, finest = problem.bounds(size, sq_usage().tolerance / 4)
    works: list[tuple[str, Callable[..., Effect[object]], tuple[int, float]]] = [
        ("weight", problem.weight, problem.bounds(size, EPSILON)),
        (
            "learner",
            pac.sq_to_posq(problem.learner, problem.weight),
            (sq_usage().queries * (3 + most), finest),
        ),
    ]
    for name, work, (queries, tolerance) in works:
        positive, positive_usage = pac.recorded(pac.exact_positive_stat(f, mu))
        unlabeled, unlabeled_usage = pac.recorded(pac.exact_unlabeled_stat(mu))
        run(work(positive, unlabeled, EPSILON))
        used = positive_usage() + unlabeled_usage()
        counts = [used.calls, f"{used.queries:,}", f"{queries:,}"]
        yield [problem.name, name, *counts, used.tolerance, tolerance]


def tables(data: Path) -> Iterator[Table]:
    mu = pac.random_distribution(N, POINTS, skew=2)
    yield speed(mu)
    yield Table(
        "Queries and tolerances beside the paper's bounds",
        ["concept", "work", "batches", "queries", "bound", "finest tolerance", "bound"],
        [row for problem in PROBLEMS for row in usage(problem, mu)],
    )
