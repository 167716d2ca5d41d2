"""Between kinds of examples: CPCN ⊆ POSEX ⊆ PAC, of Proposition 2."""

import math

import numpy as np

from fmodel.pac._bits import Bits
from fmodel.pac._concepts import Dnf
from fmodel.pac._consult import draw_examples, draw_points, effectful, expect, perform
from fmodel.pac._examples import MAX_DRAWS, draw_size
from fmodel.pac._learners import CpcnLearner, H, PacLearner, PosexLearner, accuracy, confidence
from fmodel.pac._oracles import (
    Examples,
    NoisyExamples,
    OracleError,
    PositiveExamples,
    UnlabeledExamples,
)
from fmodel.pac._query_reductions import NEVER
from fmodel.pac._random import Seed, generator
from fmodel.pac._samples import CHUNK, chunks, within_limit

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
        coins = generator(seed, "cpcn_to_posex")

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
            within_limit(
                draw_size(m) / share, max_draws, f"finding {m:,} positives", RAISE_THE_LIMIT
            )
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
