"""Random targets and distributions, for experiments."""

from typing import TypeAlias

import numpy as np

from fmodel.core._support import non_negative, whole_number
from fmodel.pac._concepts import Cnf, DecisionList, Dnf, Parity
from fmodel.pac._distribution import Distribution

Seed: TypeAlias = int | np.random.Generator


def generator(seed: Seed, purpose: str) -> np.random.Generator:
    """A source of randomness. One seed gives independent streams for different purposes."""
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng([*purpose.encode(), whole_number("seed", seed, least=0)])


def _literals(n: int, k: int, size: int, rng: np.random.Generator) -> list[list[int]]:
    """``size`` sets of exactly k literals, of distinct variables."""
    k = whole_number("k", k, most=whole_number("n", n))
    return [
        ((1 + rng.choice(n, k, replace=False)) * rng.choice([1, -1], k)).tolist()
        for _ in range(whole_number("size", size, least=0))
    ]


def random_dnf(n: int, k: int, size: int, *, seed: Seed = 0) -> Dnf:
    """``size`` independent monomials of k literals over n variables.

    >>> [len(m.literals) for m in random_dnf(10, 3, 2).monomials]
    [3, 3]
    """
    return Dnf(_literals(n, k, size, generator(seed, "dnf")))


def random_cnf(n: int, k: int, size: int, *, seed: Seed = 0) -> Cnf:
    """``size`` independent clauses of k literals over n variables.

    >>> len(random_cnf(10, 3, 4).clauses)
    4
    """
    return Cnf(_literals(n, k, size, generator(seed, "cnf")))


def random_decision_list(n: int, k: int, size: int, *, seed: Seed = 0) -> DecisionList:
    """``size`` rules of k literals with random labels. The default opposes the last rule.

    >>> f = random_decision_list(10, 2, 5)
    >>> len(f.rules), f.default != f.rules[-1][1]
    (5, True)
    """
    rng = generator(seed, "decision list")
    rules = [(m, rng.random() < 0.5) for m in _literals(n, k, size, rng)]
    return DecisionList(rules, default=not (rules and rules[-1][1]))


def random_parity(n: int, *, seed: Seed = 0) -> Parity:
    """The odd parity of a set of the n variables; every set but the empty one is as likely.

    >>> print(random_parity(1))
    x1
    """
    rng, chosen = generator(seed, "parity"), np.zeros(whole_number("n", n), dtype=np.bool_)
    while not chosen.any():
        chosen = rng.random(n) < 0.5
    return Parity((1 + np.flatnonzero(chosen)).tolist())


def random_distribution(n: int, size: int, *, skew: float = 1.0, seed: Seed = 0) -> Distribution:
    """``size`` uniform points whose log-weights are normal, with standard deviation ``skew``.

    >>> random_distribution(20, 1000, skew=3)
    <Distribution over 1,000 points of 20 variables>
    """
    rng = generator(seed, "distribution")
    points = rng.integers(2, size=(whole_number("size", size), whole_number("n", n)), dtype=bool)
    scores = rng.standard_normal(size)
    return Distribution(points, np.exp(scores - scores.max()) ** non_negative("skew", skew))
