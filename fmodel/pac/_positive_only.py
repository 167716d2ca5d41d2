"""The classes that need positive examples alone: k-CNF and parities."""

import math
from collections.abc import Iterator

import numpy as np

from fmodel.core import Ints, LimitError
from fmodel.core._support import whole_number
from fmodel.pac._concepts import Affine, Bits, Cnf, Parity
from fmodel.pac._oracles import PositiveExamples, PositiveLearner, checked, effectful
from fmodel.pac._queries import all_monomials, blocks
from fmodel.pac._sampling import chunks, within_limit
from fmodel.pac._sources import MAX_DRAWS

MAX_PARITY_VARIABLES = 2_000


def cnf_learner(n: int, k: int, *, max_draws: int = MAX_DRAWS) -> PositiveLearner[Cnf]:
    """Valiant's learner of k-CNF: keep each clause that no positive example breaks.

    The hypothesis lies within the target, so it errs on positives only, whatever μ does elsewhere.
    For a target outside the class that fails, and positives cannot show it.

    >>> from fmodel import run
    >>> from fmodel.pac import Distribution, positive_examples
    >>> oracle = positive_examples(Cnf([[1, -2], [3]]), Distribution.uniform(4))
    >>> print(run(cnf_learner(4, 2)(oracle, epsilon=0.1, delta=0.05)))
    x3 ∧ (x1 ∨ ¬x2)
    """

    @checked
    @effectful
    def learn(positive: PositiveExamples, epsilon: float, delta: float) -> Cnf:
        unseen = all_monomials(n, k)  # the negation of a monomial is a clause
        for points in _enough_positives(positive, n, len(unseen), epsilon, delta, max_draws):
            unseen = unseen[unseen.masses(points, np.ones(len(points))) == 0]
        clauses = [[-literal for literal in m.literals] for m in unseen.unsubsumed()]
        clauses.sort(key=lambda clause: (len(clause), *map(abs, clause)))
        return Cnf(clauses)

    return learn


def parity_learner(n: int, *, max_draws: int = MAX_DRAWS) -> PositiveLearner[Affine]:
    """Parities, by linear algebra modulo 2: keep each parity that all positive examples satisfy.

    The hypothesis is their conjunction, the affine hull of the positives, which lies within the
    target. It is one parity when the positives span it. When they do not, they cannot tell which
    of several is the target (Example 1), and any one of those could be far off.

    >>> from fmodel import run
    >>> from fmodel.pac import Distribution, positive_examples
    >>> oracle = positive_examples(Parity([1, 3, 4]), Distribution.uniform(5))
    >>> print(run(parity_learner(5)(oracle, epsilon=0.1, delta=0.05)))
    x1 ⊕ x3 ⊕ x4
    """

    @checked
    @effectful
    def learn(positive: PositiveExamples, epsilon: float, delta: float) -> Affine:
        if whole_number("n", n) > MAX_PARITY_VARIABLES:
            raise LimitError(f"n is {n:,}, and the limit is {MAX_PARITY_VARIABLES:,} variables")
        equations = np.eye(n + 1, dtype=np.bool_)  # a basis of the rows e with e·(x, 1) = 0
        for points in _enough_positives(positive, n, n + 1, epsilon, delta, max_draws):
            equations = _satisfied(equations, points)
        return Affine(Parity((1 + np.flatnonzero(e[:n])).tolist(), odd=e[n]) for e in equations)

    return learn


def _satisfied(equations: Bits, points: Bits) -> Bits:
    """A basis of those sums of the equations that every point satisfies: Gaussian elimination."""
    sums = equations[:, :-1].astype(np.float64) @ points.T + equations[:, -1:]
    broken = sums % 2 == 1
    while broken.any():
        failing = np.flatnonzero(broken[:, broken.any(axis=0).argmax()])
        equations, broken = _eliminated(equations, failing), _eliminated(broken, failing)
    return equations


def _eliminated(rows: Bits, failing: Ints) -> Bits:
    """Add the first of these rows to the others, and drop it."""
    result = rows.copy()
    result[failing] ^= rows[failing[0]]
    return np.delete(result, failing[0], axis=0)


def _enough_positives(
    positive: PositiveExamples, n: int, steps: int, epsilon: float, delta: float, max_draws: int
) -> Iterator[Bits]:
    """Positives for a hypothesis that lies within the target and can grow at most ``steps`` times.

    While its error is above ε, each draw grows it with probability above ε. By Chernoff's bound,
    but for δ, this many draws would grow it more often than it can.
    """
    needed = max(2 * steps, -8 * math.log(delta)) / epsilon
    size = within_limit(needed, max_draws, "a proven hypothesis")
    for points, _ in chunks(positive, size, n):
        yield from (points[block] for block in blocks(len(points), 4 * n))
