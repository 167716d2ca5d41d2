"""Distributions with a finite support, and random targets and distributions for experiments."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fmodel.core import Batch, DataError, Floats, LimitError, Real, require_aligned
from fmodel.core._batches import as_weights
from fmodel.core._support import ArrayValue, non_negative, read_only, whole_number
from fmodel.pac._concepts import (
    Bits,
    Cnf,
    Concept,
    DecisionList,
    Dnf,
    Parity,
    as_points,
    labels_from,
)

MAX_UNIFORM = 22


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Distribution(ArrayValue):
    """The paper's μ: points, and weights that are scaled to sum to 1 (equal, if none are given).

    >>> from fmodel.pac import Monomial
    >>> mu = Distribution([[1, 1], [0, 1], [0, 0]], [1, 1, 2])
    >>> x1, x2 = Monomial([1]), Monomial([2])
    >>> mu.mass(x2), mu.given(x2).mass(x1), mu.error(x1, x2)
    (0.5, 0.5, 0.25)
    """

    points: Bits
    weights: Floats

    def __init__(self, points: ArrayLike, weights: Batch[Real] | None = None) -> None:
        require_aligned(points=points, weights=weights)
        bits = as_points(points)
        given = np.ones(len(bits)) if weights is None else as_weights(weights, len(bits))
        if not given.any():
            raise DataError(f"none of the {len(bits)} points has any weight; give one that has")
        scaled = given / given.max()  # so that the sum cannot overflow
        object.__setattr__(self, "points", read_only(bits, np.bool_))
        object.__setattr__(self, "weights", read_only(scaled / scaled.sum(), np.float64))

    @staticmethod
    def uniform(n: int) -> "Distribution":
        """The paper's u, over all 2^n points, for n up to 22.

        >>> Distribution.uniform(3)
        <Distribution over 8 points of 3 variables>
        """
        if whole_number("n", n) > MAX_UNIFORM:
            raise LimitError(
                f"the uniform distribution has 2**{n} points, and the limit is 2**{MAX_UNIFORM}; "
                "draw from it with fair_coins(n)"
            )
        codes = np.arange(2**n, dtype=">u4").view(np.uint8).reshape(-1, 4)
        return Distribution(np.unpackbits(codes, axis=1)[:, -n:].astype(np.bool_))

    @property
    def n(self) -> int:
        """The number of variables."""
        return int(self.points.shape[1])

    def mass(self, f: Concept) -> float:
        """μ(f), which the paper calls the weight of f."""
        return min(1.0, float(self.weights[labels_from(f, self.points)].sum()))

    def error(self, f: Concept, h: Concept) -> float:
        """μ(fΔh): the probability that f and h disagree."""
        return self.mass(lambda points: labels_from(f, points) ^ labels_from(h, points))

    def given(self, f: Concept) -> "Distribution":
        """μ_f: the restriction to the positive examples of f, which needs μ(f) > 0."""
        kept = labels_from(f, self.points) & (self.weights > 0)
        if not kept.any():
            raise DataError(
                f"μ(f) = 0: the target is false at all {np.count_nonzero(self.weights):,} points "
                "that have weight, so it has no positive examples; change the target or μ"
            )
        return Distribution(self.points[kept], self.weights[kept])

    def sample(self, size: int, rng: np.random.Generator) -> Bits:
        """``size`` independent points."""
        shares = rng.random(whole_number("size", size, least=0)) * self._cumulative[-1]
        drawn: Bits = self.points.take(self._cumulative.searchsorted(shares, side="right"), axis=0)
        return drawn

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self.weights)

    def __repr__(self) -> str:
        return f"<Distribution over {len(self.points):,} points of {self.n} variables>"


Seed: TypeAlias = int | np.random.Generator


def generator_for(seed: Seed, purpose: str) -> np.random.Generator:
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
    return Dnf(_literals(n, k, size, generator_for(seed, "dnf")))


def random_cnf(n: int, k: int, size: int, *, seed: Seed = 0) -> Cnf:
    """``size`` independent clauses of k literals over n variables.

    >>> len(random_cnf(10, 3, 4).clauses)
    4
    """
    return Cnf(_literals(n, k, size, generator_for(seed, "cnf")))


def random_decision_list(n: int, k: int, size: int, *, seed: Seed = 0) -> DecisionList:
    """``size`` rules of k literals with random labels. The default opposes the last rule.

    >>> f = random_decision_list(10, 2, 5)
    >>> len(f.rules), f.default != f.rules[-1][1]
    (5, True)
    """
    rng = generator_for(seed, "decision list")
    rules = [(m, rng.random() < 0.5) for m in _literals(n, k, size, rng)]
    return DecisionList(rules, default=not (rules and rules[-1][1]))


def random_parity(n: int, *, seed: Seed = 0) -> Parity:
    """The odd parity of a set of the n variables; every set but the empty one is as likely.

    >>> print(random_parity(1))
    x1
    """
    rng, chosen = generator_for(seed, "parity"), np.zeros(whole_number("n", n), dtype=np.bool_)
    while not chosen.any():
        chosen = rng.random(n) < 0.5
    return Parity((1 + np.flatnonzero(chosen)).tolist())


def random_distribution(n: int, size: int, *, skew: float = 1.0, seed: Seed = 0) -> Distribution:
    """``size`` uniform points whose log-weights are normal, with standard deviation ``skew``.

    >>> random_distribution(20, 1000, skew=3)
    <Distribution over 1,000 points of 20 variables>
    """
    rng = generator_for(seed, "distribution")
    points = rng.integers(2, size=(whole_number("size", size), whole_number("n", n)), dtype=bool)
    scores = rng.standard_normal(size)
    return Distribution(points, np.exp(scores - scores.max()) ** non_negative("skew", skew))
