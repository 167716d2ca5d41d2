"""The weight μ(f) of a target, from positive and unlabeled statistics (section 5).

For any set A, μ(A)/μ_f(A) ≥ μ(f), with equality when A lies within f. So the weight is the least
such ratio over a family of sets, provided that one of them lies within f and is not too light.

The paper's N bounds the number of monomials by (2n)^k. Here it is their number, without the empty
one, which is no more, so no tolerance is finer than the paper's.
"""

import numpy as np

from fmodel.core import Floats
from fmodel.pac._oracles import (
    OracleError,
    PositiveStat,
    UnlabeledStat,
    WeightEstimator,
    ask,
    checked,
    effectful,
)
from fmodel.pac._queries import MonomialQueries, Monomials, all_monomials


def dnf_weight(n: int, k: int) -> WeightEstimator:
    """Proposition 3: the weight of a k-DNF is the least μ(m)/μ_f(m) over the heavy monomials.

    For a target outside the class, the result is only an upper bound.

    >>> from fmodel import run
    >>> from fmodel.pac import Distribution, Dnf, exact_positive_stat, exact_unlabeled_stat
    >>> f, mu = Dnf([[1, 2], [-3]]), Distribution.uniform(4)
    >>> round(run(dnf_weight(4, 2)(exact_positive_stat(f, mu), exact_unlabeled_stat(mu), 0.1)), 9)
    0.625
    """

    @checked
    @effectful
    def weight(positive: PositiveStat, unlabeled: UnlabeledStat, epsilon: float) -> float:
        monomials = all_monomials(n, k)
        count = _count(monomials)
        tau = epsilon / (8 * count**2)
        mu_f = ask(positive, MonomialQueries(monomials), tau)
        mu = ask(unlabeled, MonomialQueries(monomials), tau)
        heavy = mu_f >= 1 / count - 2 * tau  # the paper's one τ leaves no room for rounding
        return _least_ratio(mu[heavy], mu_f[heavy])

    return weight


def decision_list_weight(n: int, k: int) -> WeightEstimator:
    """Theorem 2, algorithm WDL: the weight of a k-decision list.

    No monomial need lie within a decision list, since earlier rules decide part of it. So WDL
    first removes the monomials that hold on almost no positives. On the set M that is left, the
    first remaining rule lies within f.

    >>> from fmodel import run
    >>> from fmodel.pac import DecisionList, Distribution, exact_positive_stat, exact_unlabeled_stat
    >>> f, mu = DecisionList([([1], False), ([2], True)], default=False), Distribution.uniform(3)
    >>> oracles = exact_positive_stat(f, mu), exact_unlabeled_stat(mu)
    >>> run(decision_list_weight(3, 1)(*oracles, 0.1)), run(dnf_weight(3, 1)(*oracles, 0.1))
    (0.25, 0.5)
    """

    @checked
    @effectful
    def weight(positive: PositiveStat, unlabeled: UnlabeledStat, epsilon: float) -> float:
        monomials = all_monomials(n, k)
        alpha = epsilon / (25 * _count(monomials))
        within_m = heavy_monomials(positive, monomials, alpha)
        tau_2 = epsilon * alpha**2 / 64
        return _least_ratio(ask(unlabeled, within_m, tau_2), ask(positive, within_m, tau_2))

    return weight


def heavy_monomials(positive: PositiveStat, monomials: Monomials, alpha: float) -> MonomialQueries:
    """WDL's loop: the queries m ∩ M for each m in MON_α. ``outside`` is the complement of M."""
    removed = monomials[:0]
    while True:
        within_m = MonomialQueries(monomials, outside=removed)
        light = ask(positive, within_m, alpha / 4) < alpha
        if not light.any():
            return within_m
        monomials, removed = monomials[~light], removed + monomials[light]


def _count(monomials: Monomials) -> int:
    return max(1, len(monomials) - 1)


def _least_ratio(mu: Floats, mu_f: Floats) -> float:
    seen = mu_f > 0
    if not seen.any():
        raise OracleError(
            "the PositiveStat oracle gives almost no weight to any monomial, though the empty one "
            "has probability 1; it must answer for μ_f, which needs μ(f) > 0"
        )
    return min(1.0, float(np.min(mu[seen] / mu_f[seen])))
