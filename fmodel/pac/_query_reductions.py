"""Between statistical queries and positive ones: Theorem 1, and POSQ ⊆ Q of Proposition 2.

A reduction runs the learner that it is given against oracles simulated from those that it has.
"""

from functools import cache, partial

import numpy as np
from returns.io import IOFailure, IOResult, IOSuccess

from fmodel.core import Effect, Floats
from fmodel.core._support import finite
from fmodel.pac._concepts import Dnf
from fmodel.pac._consult import as_tolerance, ask, ask_one, effectful, expect, guarded, perform
from fmodel.pac._learners import H, PosqLearner, SqLearner, WeightEstimator, accuracy
from fmodel.pac._oracles import OracleError, PositiveStat, Stat, UnlabeledStat
from fmodel.pac._queries import Queries, and_positive, is_positive, with_label

NEVER = Dnf()
"""The paper's h = ∅."""

_accuracy, _tolerance = effectful(accuracy), effectful(as_tolerance)
_ask, _ask_one, _expect = effectful(ask), effectful(ask_one), effectful(expect)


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

    def learn(positive: PositiveStat, unlabeled: UnlabeledStat, epsilon: float) -> Effect[H]:
        return _simulated_stat(positive, unlabeled, weight).bind(
            lambda stat: _accuracy(epsilon).bind(partial(guarded(learner), stat))
        )

    return learn


@effectful
def _simulated_stat(
    positive: PositiveStat, unlabeled: UnlabeledStat, weight: WeightEstimator
) -> Stat:
    expect(positive, PositiveStat)
    expect(unlabeled, UnlabeledStat)

    @effectful
    @cache
    def mu_of_f(tau: float) -> float:
        estimate = perform(weight(positive, unlabeled, tau), "weight estimator")
        return min(1.0, max(0.0, finite("the estimate of the weight", estimate)))

    def answer(queries: Queries, tolerance: float) -> Effect[Floats]:
        chi_0, chi_1 = with_label(queries, False), with_label(queries, True)
        return IOResult.do(
            np.clip(mu_0 + (mu_f_1 - mu_f_0) * share, 0, 1)
            for tau in _tolerance(tolerance).map(lambda tolerance: tolerance / 4)
            for share in mu_of_f(tau)
            for mu_0 in _ask(unlabeled, chi_0, tau)
            for mu_f_0 in _ask(positive, chi_0, tau, len(mu_0))
            for mu_f_1 in _ask(positive, chi_1, tau, len(mu_0))
        )

    return Stat(answer)


def posq_to_sq(learner: PosqLearner[H]) -> SqLearner[H | Dnf]:
    """POSQ ⊆ Q: μ_f(χ) is the ratio μ(χ′)/μ(f). A target too light for that is learned as "false".

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> learn = posq_to_sq(sq_to_posq(dnf_learner(4, 4), dnf_weight(4, 4)))
    >>> oracle = exact_stat(Dnf([[1, 2, 3, 4]]), Distribution.uniform(4))
    >>> print(run(learn(oracle, epsilon=0.01)), "or", run(learn(oracle, epsilon=0.1)))
    x1 ∧ x2 ∧ x3 ∧ x4 or false
    """

    def learn(stat: Stat, epsilon: float) -> Effect[H | Dnf]:
        def given_weight(epsilon: float, share: float) -> Effect[H | Dnf]:
            if share <= 3 * epsilon / 4:
                return IOSuccess(NEVER)
            return guarded(learner)(_positive(stat, epsilon), _unlabeled(stat), epsilon)

        return IOResult.do(
            h
            for _ in _expect(stat, Stat)
            for checked in _accuracy(epsilon)
            for share in _ask_one(stat, is_positive, checked / 4)
            for h in given_weight(checked, share)
        )

    return learn


def _unlabeled(stat: Stat) -> UnlabeledStat:
    return UnlabeledStat(lambda queries, tau: _ask(stat, with_label(queries, True), tau))


def _positive(stat: Stat, epsilon: float) -> PositiveStat:
    def heavy(share: float) -> Effect[float]:
        if share >= epsilon / 4:
            return IOSuccess(share)
        return IOFailure(
            OracleError(
                f"the Stat oracle put μ(f) above {3 * epsilon / 4:.3g} and then at "
                f"{share:.3g}; its answers must be within their tolerance"
            )
        )

    def answer(queries: Queries, tolerance: float) -> Effect[Floats]:
        return IOResult.do(
            np.minimum(joint / share, 1)
            for tau in _tolerance(tolerance).map(lambda tolerance: tolerance * epsilon**2 / 16)
            for share in _ask_one(stat, is_positive, tau).bind(heavy)
            for joint in _ask(stat, and_positive(queries), tau)
        )

    return PositiveStat(answer)
