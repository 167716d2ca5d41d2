"""Theorem 1, Corollary 1, and POSQ ⊆ Q, POSQ ⊆ POSEX and CPCN ⊆ POSEX ⊆ PAC of Proposition 2.

A reduction runs the learner that it is given against oracles simulated from those that it has.
"""

import math
from functools import cache

import numpy as np
from returns.io import IOFailure, IOResult, IOSuccess

from fmodel.core import Effect, Floats
from fmodel.core._support import finite
from fmodel.pac._concepts import Bits, Dnf
from fmodel.pac._distribution import Distribution, Seed, generator_for
from fmodel.pac._oracles import (
    CpcnLearner,
    Examples,
    H,
    NoisyExamples,
    OracleError,
    PacLearner,
    PosexLearner,
    PositiveExamples,
    PositiveLearner,
    PositiveQueryLearner,
    PositiveStat,
    PosqLearner,
    SqLearner,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
    WeightEstimator,
    as_tolerance,
    ask,
    ask_one,
    checked,
    draw_from,
    effectful,
    expect,
    perform,
)
from fmodel.pac._queries import Queries, and_positive, is_positive, with_label
from fmodel.pac._sampling import CHUNK, chunks, sampled, within_limit
from fmodel.pac._sources import MAX_DRAWS, draw_size, exact_unlabeled_stat

NEVER = Dnf()
"""The paper's h = ∅."""

_ask, _ask_one, _tolerance = effectful(ask), effectful(ask_one), effectful(as_tolerance)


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

    @checked
    def learn(positive: PositiveStat, unlabeled: UnlabeledStat, epsilon: float) -> Effect[H]:
        return learner(_simulated_stat(positive, unlabeled, weight), epsilon)

    return learn


def _simulated_stat(
    positive: PositiveStat, unlabeled: UnlabeledStat, weight: WeightEstimator
) -> Stat:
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

    @checked
    def learn(stat: Stat, epsilon: float) -> Effect[H | Dnf]:
        def given_weight(share: float) -> Effect[H | Dnf]:
            if share <= 3 * epsilon / 4:
                return IOSuccess(NEVER)
            return learner(_positive(stat, epsilon), _unlabeled(stat), epsilon)

        return _ask_one(stat, is_positive, epsilon / 4).bind(given_weight)

    return learn


def _unlabeled(stat: Stat) -> UnlabeledStat:
    return UnlabeledStat(lambda queries, tau: _ask(stat, with_label(queries, True), tau))


def _positive(stat: Stat, epsilon: float) -> PositiveStat:
    def heavy(share: float) -> Effect[float]:
        message = (
            f"the Stat oracle put μ(f) above {3 * epsilon / 4:.3g} and then at "
            f"{share:.3g}; its answers must be within their tolerance"
        )
        return IOSuccess(share) if share >= epsilon / 4 else IOFailure(OracleError(message))

    def answer(queries: Queries, tolerance: float) -> Effect[Floats]:
        return IOResult.do(
            np.minimum(joint / share, 1)
            for tau in _tolerance(tolerance).map(lambda tolerance: tolerance * epsilon**2 / 16)
            for share in _ask_one(stat, is_positive, tau).bind(heavy)
            for joint in _ask(stat, and_positive(queries), tau)
        )

    return PositiveStat(answer)


def posq_to_posex(
    learner: PosqLearner[H], *, draws: int | None = None, max_draws: int = MAX_DRAWS
) -> PosexLearner[H]:
    """POSQ ⊆ POSEX directly: answer the learner's queries from samples, as ``sampled`` does.

    ``draws`` and ``max_draws`` count for each of the two oracles.

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> f, mu = Dnf([[1, 2], [-3]]), Distribution.uniform(4)
    >>> learn = posq_to_posex(sq_to_posq(dnf_learner(4, 2), dnf_weight(4, 2)), draws=100_000)
    >>> mu.error(f, run(learn(positive_examples(f, mu), unlabeled_examples(mu), 0.1, 0.05)))
    0.0
    """

    @checked
    def learn(
        positive: PositiveExamples, unlabeled: UnlabeledExamples, epsilon: float, delta: float
    ) -> Effect[H]:
        mu_f = sampled(positive, delta=delta / 2, draws=draws, max_draws=max_draws)
        mu = sampled(unlabeled, delta=delta / 2, draws=draws, max_draws=max_draws)
        return learner(mu_f, mu, epsilon)

    return learn


def cpcn_to_posex(learner: CpcnLearner[H], *, seed: Seed = 0) -> PosexLearner[H]:
    """CPCN ⊆ POSEX: unlabeled examples are negative examples with noisy labels.

    Draw a positive and label it 1 with probability 2/3; else draw an unlabeled point and label it
    0. That is EX^{η₊,0}(f, ν), with η₊ = μ(f)/(2 + μ(f)) ≤ 1/3. Since ν ≥ μ/3, an error of ε/3
    under ν is at most ε under μ.

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> f, mu = Dnf([[1], [-3]]), Distribution.uniform(3)
    >>> learn = cpcn_to_posex(sq_to_cpcn(dnf_learner(3, 1), draws=20_000, max_noise=1 / 3))
    >>> mu.error(f, run(learn(positive_examples(f, mu), unlabeled_examples(mu), 0.1, 0.05)))
    0.0
    """

    @checked
    def learn(
        positive: PositiveExamples, unlabeled: UnlabeledExamples, epsilon: float, delta: float
    ) -> Effect[H]:
        coins = generator_for(seed, "cpcn_to_posex")

        @effectful
        def draw(m: int) -> tuple[Bits, Bits]:
            labels = coins.random(draw_size(m)) < 2 / 3
            heads = int(labels.sum())
            if heads in (0, m):
                return draw_from(positive if heads else unlabeled, m)[0], labels
            positives, _ = draw_from(positive, heads)
            points = np.empty((m, positives.shape[1]), dtype=np.bool_)
            points[labels] = positives
            points[~labels], _ = draw_from(unlabeled, m - heads, positives.shape[1])
            return points, labels

        return learner(NoisyExamples(draw), epsilon / 3, delta)

    return learn


def posex_to_pac(learner: PosexLearner[H], *, max_draws: int = MAX_DRAWS) -> PacLearner[H | Dnf]:
    """POSEX ⊆ PAC: forget the labels for UNL, and skip the negative examples for EX(f, μ_f).

    Skipping would take too long if positives were rare, so a first sample looks for them. If at
    most ε/2 of it is positive, the answer is "false". By Chernoff's bounds, but for δ/2, that
    happens when μ(f) < ε/4 and does not when μ(f) > ε. ``max_draws`` limits the first sample, and
    the expected cost of each draw of positives.

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> learn, mu = posex_to_pac(positive_to_posex(cnf_learner(10, 1))), Distribution.uniform(10)
    >>> print(run(learn(examples(Cnf([[1], [-2]]), mu), epsilon=0.1, delta=0.05)))
    x1 ∧ ¬x2
    >>> print(run(learn(examples(Monomial(range(1, 11)), mu), epsilon=0.1, delta=0.05)))
    false
    """

    @checked
    def learn(examples: Examples, epsilon: float, delta: float) -> Effect[H | Dnf]:
        needed = 12 * (math.log(2) - math.log(delta)) / epsilon
        size = within_limit(needed, max_draws, "the search for positives")
        seen = [(points.shape[1], int(labels.sum())) for points, labels in chunks(examples, size)]
        n, share = seen[0][0], sum(count for _, count in seen) / size
        if share <= epsilon / 2:
            return IOSuccess(NEVER)

        @effectful
        def unlabeled(m: int) -> Bits:
            return draw_from(examples, draw_size(m), n)[0] if m else np.empty((0, n), np.bool_)

        @effectful
        def positive(m: int) -> Bits:
            expected = draw_size(m) / share
            within_limit(expected, max_draws, f"finding {m:,} positives")
            return _positives(examples, m, n, share)

        return learner(PositiveExamples(positive), UnlabeledExamples(unlabeled), epsilon, delta / 2)

    return learn


def _positives(examples: Examples, m: int, n: int, share: float) -> Bits:
    """The next m positive examples, from an oracle in which about this share are positive."""
    patience = 16 * (m + 100) / share  # no honest oracle outlasts this, to any practical odds
    found, count, drawn = [np.empty((0, n), dtype=np.bool_)], 0, 0
    while count < m:
        if drawn > patience:
            raise OracleError(
                f"the Examples oracle gave {count:,} positives in {drawn:,} draws, after a share "
                f"of {share:.3g} at first; its examples must be independent, so shuffle them"
            )
        size = min(CHUNK, math.ceil((m - count) / share))
        points, labels = draw_from(examples, size, n)
        found.append(points[labels])
        count, drawn = count + len(found[-1]), drawn + size
    return np.concatenate(found)[:m]


def positive_to_posex(learner: PositiveLearner[H]) -> PosexLearner[H]:
    """The remark after Definition 5: a learner from positives alone ignores the unlabeled oracle.

    >>> from fmodel import run
    >>> from fmodel.pac import Distribution, Parity, fair_coins, parity_learner, positive_examples
    >>> positive = positive_examples(Parity([1, 2]), Distribution.uniform(2))
    >>> print(run(positive_to_posex(parity_learner(2))(positive, fair_coins(2), 0.1, 0.05)))
    x1 ⊕ x2
    """

    @checked
    def learn(positive: PositiveExamples, _: object, epsilon: float, delta: float) -> Effect[H]:
        return learner(positive, epsilon, delta)

    return learn


def posex_with_known(learner: PosexLearner[H], simulation: UnlabeledExamples) -> PositiveLearner[H]:
    """Corollary 1: who can simulate the distribution needs positive examples only.

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> f, u = Dnf([[1], [-3]]), Distribution.uniform(3)
    >>> learner = posq_to_posex(sq_to_posq(dnf_learner(3, 1), dnf_weight(3, 1)), draws=20_000)
    >>> learn = posex_with_known(learner, fair_coins(3))
    >>> u.error(f, run(learn(positive_examples(f, u), epsilon=0.1, delta=0.05)))
    0.0
    """

    @checked
    def learn(positive: PositiveExamples, epsilon: float, delta: float) -> Effect[H]:
        expect(simulation, UnlabeledExamples)
        return learner(positive, simulation, epsilon, delta)

    return learn


def posq_with_known(learner: PosqLearner[H], mu: Distribution) -> PositiveQueryLearner[H]:
    """The end of section 5: who can compute the distribution needs positive queries only.

    >>> from fmodel import run
    >>> from fmodel.pac import *
    >>> f, u = Dnf([[1], [-3]]), Distribution.uniform(3)
    >>> learn = posq_with_known(sq_to_posq(dnf_learner(3, 1), dnf_weight(3, 1)), u)
    >>> print(run(learn(exact_positive_stat(f, u), epsilon=0.1)))
    x1 ∨ ¬x3
    """

    @checked
    def learn(positive: PositiveStat, epsilon: float) -> Effect[H]:
        return learner(positive, exact_unlabeled_stat(mu), epsilon)

    return learn
