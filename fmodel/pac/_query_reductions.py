"""Between statistical queries and positive ones: Theorem 1, and POSQ ⊆ Q of Proposition 2.

A reduction runs the learner that it is given against oracles simulated from those that it has.
"""

from functools import cache

import numpy as np

from fmodel.core import Floats
from fmodel.core._support import finite
from fmodel.pac._concepts import Dnf
from fmodel.pac._consult import as_tolerance, ask, ask_one, effectful, expect, perform
from fmodel.pac._learners import H, PosqLearner, SqLearner, WeightEstimator, accuracy
from fmodel.pac._oracles import OracleError, PositiveStat, Stat, UnlabeledStat
from fmodel.pac._queries import Queries, and_positive, is_positive, with_label

NEVER = Dnf()
"""The paper's h = ∅."""


def sq_to_posq(learner: SqLearner[H], weight: WeightEstimator) -> PosqLearner[H]:
    """Theorem 1: a class learnable from queries, whose weight can be estimated, needs no negatives.

    It answers each query by μ(χ) = μ(χ⁰) + (μ_f(χ¹) − μ_f(χ⁰))·μ(f).

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> f, mu = Dnf([[1, 2], [-3]]), Distribution.uniform(4)
    >>> learn = sq_to_posq(dnf_learner(4, 2), dnf_weight(4, 2))
    >>> print(run(learn(exact_positive_stat(f, mu), exact_unlabeled_stat(mu), epsilon=0.1)))
    ¬x3 ∨ (x1 ∧ x2)
    """

    @effectful
    def learn(positive: PositiveStat, unlabeled: UnlabeledStat, epsilon: float) -> H:
        expect(positive, PositiveStat)
        expect(unlabeled, UnlabeledStat)

        @cache
        def mu_of_f(tau: float) -> float:
            return _as_weight(perform(weight(positive, unlabeled, tau), "weight estimator"))

        @effectful
        def answer(queries: Queries, tolerance: float) -> Floats:
            tau = as_tolerance(tolerance) / 4
            share = mu_of_f(tau)
            as_negative, as_positive = with_label(queries, False), with_label(queries, True)
            mu_0 = ask(unlabeled, as_negative, tau)
            mu_f_0 = ask(positive, as_negative, tau, len(mu_0))
            mu_f_1 = ask(positive, as_positive, tau, len(mu_0))
            return np.clip(mu_0 + (mu_f_1 - mu_f_0) * share, 0, 1)

        return perform(learner(Stat(answer), accuracy(epsilon)))

    return learn


def _as_weight(estimate: float) -> float:
    return min(1.0, max(0.0, finite("the estimate of the weight", estimate)))


def posq_to_sq(learner: PosqLearner[H]) -> SqLearner[H | Dnf]:
    """POSQ ⊆ Q: μ_f(χ) is the ratio μ(χ′)/μ(f). A target too light for that is learned as "false".

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> learn = posq_to_sq(sq_to_posq(dnf_learner(4, 4), dnf_weight(4, 4)))
    >>> oracle = exact_stat(Dnf([[1, 2, 3, 4]]), Distribution.uniform(4))
    >>> print(run(learn(oracle, epsilon=0.01)), "or", run(learn(oracle, epsilon=0.1)))
    x1 ∧ x2 ∧ x3 ∧ x4 or false
    """

    @effectful
    def learn(stat: Stat, epsilon: float) -> H | Dnf:
        expect(stat, Stat)
        epsilon = accuracy(epsilon)
        if ask_one(stat, is_positive, epsilon / 4) <= 3 * epsilon / 4:
            return NEVER

        @effectful
        def unlabeled(queries: Queries, tolerance: float) -> Floats:
            return ask(stat, with_label(queries, True), tolerance)

        @effectful
        def positive(queries: Queries, tolerance: float) -> Floats:
            tau = as_tolerance(tolerance) * epsilon**2 / 16
            share = ask_one(stat, is_positive, tau)
            if share < epsilon / 4:
                raise OracleError(
                    f"the Stat oracle put μ(f) above {3 * epsilon / 4:.3g} and then at "
                    f"{share:.3g}; its answers must be within their tolerance"
                )
            return np.minimum(ask(stat, and_positive(queries), tau) / share, 1)

        return perform(learner(PositiveStat(positive), UnlabeledStat(unlabeled), epsilon))

    return learn
