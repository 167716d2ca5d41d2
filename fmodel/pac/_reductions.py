"""Theorem 1, and the inclusions POSQ ⊆ Q, POSQ ⊆ POSEX and CPCN ⊆ POSEX ⊆ PAC of Proposition 2.

A reduction runs the learner that it is given against oracles simulated from those that it has.
"""

import math
from functools import cache, partial

import numpy as np
from returns.io import IOFailure, IOResult, IOSuccess

from fmodel.core import Effect, Floats
from fmodel.core._support import finite
from fmodel.pac._concepts import Bits, Dnf
from fmodel.pac._consult import (
    as_tolerance,
    ask,
    ask_one,
    draw_examples,
    draw_points,
    effectful,
    expect,
    guarded,
    perform,
)
from fmodel.pac._distribution import Seed, generator_for
from fmodel.pac._oracles import (
    CpcnLearner,
    Examples,
    H,
    NoisyExamples,
    OracleError,
    PacLearner,
    PosexLearner,
    PositiveExamples,
    PositiveStat,
    PosqLearner,
    SqLearner,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
    WeightEstimator,
    accuracy,
    confidence,
)
from fmodel.pac._queries import Queries, and_positive, is_positive, with_label
from fmodel.pac._sampling import CHUNK, chunks, sampled, within_limit
from fmodel.pac._sources import MAX_DRAWS, draw_size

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

    @effectful
    def learn(
        positive: PositiveExamples, unlabeled: UnlabeledExamples, epsilon: float, delta: float
    ) -> H:
        expect(positive, PositiveExamples)
        expect(unlabeled, UnlabeledExamples)
        half = confidence(delta) / 2
        mu_f = sampled(positive, delta=half, draws=draws, max_draws=max_draws)
        mu = sampled(unlabeled, delta=half, draws=draws, max_draws=max_draws)
        return perform(learner(mu_f, mu, accuracy(epsilon)))

    return learn


RAISE_THE_LIMIT = "raise epsilon or max_draws"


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

    @effectful
    def learn(
        positive: PositiveExamples, unlabeled: UnlabeledExamples, epsilon: float, delta: float
    ) -> H:
        expect(positive, PositiveExamples)
        expect(unlabeled, UnlabeledExamples)
        coins = generator_for(seed, "cpcn_to_posex")

        @effectful
        def draw(m: int) -> tuple[Bits, Bits]:
            labels = coins.random(draw_size(m)) < 2 / 3
            heads = int(labels.sum())
            if heads in (0, m):
                return draw_points(positive if heads else unlabeled, m), labels
            positives = draw_points(positive, heads)
            points = np.empty((m, positives.shape[1]), dtype=np.bool_)
            points[labels] = positives
            points[~labels] = draw_points(unlabeled, m - heads, positives.shape[1])
            return points, labels

        return perform(learner(NoisyExamples(draw), accuracy(epsilon) / 3, confidence(delta)))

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

    @effectful
    def learn(examples: Examples, epsilon: float, delta: float) -> H | Dnf:
        expect(examples, Examples)
        epsilon, delta = accuracy(epsilon), confidence(delta)
        needed = 12 * (math.log(2) - math.log(delta)) / epsilon
        size = within_limit(needed, max_draws, "the search for positives", RAISE_THE_LIMIT)
        seen = [(points.shape[1], int(labels.sum())) for points, labels in chunks(examples, size)]
        n, share = seen[0][0], sum(count for _, count in seen) / size
        if share <= epsilon / 2:
            return NEVER

        @effectful
        def unlabeled(m: int) -> Bits:
            return draw_examples(examples, draw_size(m), n)[0] if m else np.empty((0, n), np.bool_)

        @effectful
        def positive(m: int) -> Bits:
            expected = draw_size(m) / share
            within_limit(expected, max_draws, f"finding {m:,} positives", RAISE_THE_LIMIT)
            return _positives(examples, m, n, share)

        oracles = PositiveExamples(positive), UnlabeledExamples(unlabeled)
        return perform(learner(*oracles, epsilon, delta / 2))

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
        points, labels = draw_examples(examples, size, n)
        found.append(points[labels])
        count, drawn = count + len(found[-1]), drawn + size
    return np.concatenate(found)[:m]
