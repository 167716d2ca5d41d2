"""STAT over a finite distribution: exact, or as wrong as Definition 1 allows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Literal, TypeVar

from fmodel.core import Floats, ParameterError, show
from fmodel.pac._bits import Bits, Concept, labels_from
from fmodel.pac._concepts import Monomial
from fmodel.pac._consult import as_tolerance, ask, effectful, expect
from fmodel.pac._distribution import Distribution
from fmodel.pac._oracles import Ask, PositiveStat, Stat, UnlabeledStat
from fmodel.pac._queries import Queries, weigh
from fmodel.pac._random import Seed, generator

StatOracle = TypeVar("StatOracle", Stat, PositiveStat, UnlabeledStat)

ALWAYS = Monomial()
"""The paper's function **1**."""


def exact_stat(f: Concept, mu: Distribution) -> Stat:
    """STAT(f, μ), exact to the rounding of doubles whatever the tolerance.

    >>> import numpy as np
    >>> from fmodel import run
    >>> oracle = exact_stat(Monomial([1, 2]), Distribution.uniform(3))
    >>> run(oracle.ask(lambda points, labels: np.array([labels, points[:, 0] & ~labels]), 0.1))
    array([0.25, 0.25])
    """
    return Stat(_exact(f, lambda: mu))


def exact_positive_stat(f: Concept, mu: Distribution) -> PositiveStat:
    """STAT(f, μ_f). If μ(f) = 0 there is no such oracle, and every answer is a ``Failure``.

    >>> from fmodel import run
    >>> oracle = exact_positive_stat(Monomial([1, 2]), Distribution.uniform(3))
    >>> run(oracle.ask(lambda points, labels: points.T, 0.1))
    array([1. , 1. , 0.5])
    """
    return PositiveStat(_exact(ALWAYS, lambda: mu.given(f)))


def exact_unlabeled_stat(mu: Distribution) -> UnlabeledStat:
    """STAT(1, μ).

    >>> from fmodel import run
    >>> run(exact_unlabeled_stat(Distribution.uniform(2)).ask(lambda x, y: x.T, 0.1))
    array([0.5, 0.5])
    """
    return UnlabeledStat(_exact(ALWAYS, lambda: mu))


def _exact(f: Concept, distribution: Callable[[], Distribution]) -> Ask:
    @cache
    def world() -> tuple[Bits, Bits, Floats]:
        mu = distribution()
        labels = labels_from(f, mu.points).copy()
        labels.flags.writeable = False
        return mu.points, labels, mu.weights

    @effectful
    def answer(queries: Queries, tolerance: float) -> Floats:
        as_tolerance(tolerance)
        return weigh(queries, *world())

    return answer


def worst_case(
    oracle: StatOracle, *, direction: Literal["up", "down", "random"] = "random", seed: Seed = 0
) -> StatOracle:
    """An exact oracle made wrong by its whole tolerance, on every query, even past 0 or 1.

    >>> from fmodel import run
    >>> oracle = worst_case(exact_unlabeled_stat(Distribution.uniform(2)), direction="down")
    >>> run(oracle.ask(lambda points, labels: points.T, 0.125))
    array([0.375, 0.375])
    """
    expect(oracle, Stat, PositiveStat, UnlabeledStat)
    signs = {"up": [1.0], "down": [-1.0], "random": [1.0, -1.0]}
    if direction not in signs:
        raise ParameterError(f"direction must be 'up', 'down' or 'random', not {show(direction)}")
    rng = generator(seed, f"worst {type(oracle).__name__}")

    @effectful
    def answer(queries: Queries, tolerance: float) -> Floats:
        truth = ask(oracle, queries, tolerance)
        errors: Floats = tolerance * rng.choice(signs[direction], len(truth))
        return truth + errors

    return replace(oracle, ask=answer)
