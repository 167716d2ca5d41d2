"""k-DNF from statistical queries: Kearns's learner, then a cover that makes its answer short."""

import numpy as np

from fmodel.core import Progress, reporter
from fmodel.pac._bits import Bits
from fmodel.pac._concepts import Dnf
from fmodel.pac._consult import ask, ask_one, effectful, expect
from fmodel.pac._greedy import heaviest, purest, require_fit, tolerance_for
from fmodel.pac._learners import SqLearner, accuracy
from fmodel.pac._monomials import Monomials, all_monomials
from fmodel.pac._oracles import Stat
from fmodel.pac._queries import NEGATIVE, POSITIVE, MonomialQueries, Queries, disagrees, is_positive


def dnf_learner(
    n: int, k: int, *, cover: bool = True, progress: Progress | None = None
) -> SqLearner[Dnf]:
    """Learn a disjunction of monomials of at most k literals over n variables.

    It finds the monomials that hold on no negative examples, and keeps few enough of them to
    cover the positive ones. Each of the L monomials costs at most 3τ, for the negatives that it
    admits or for the positives lost with it, so the error is at most 3ε/8; a second pass, if
    one is worth making, can cost as much again. The error is then measured, and an error above
    ε is a ``Failure``.

    With ``cover=False`` it asks only how often each monomial holds with each label, which counts
    of monomials can answer. The guarantee is the same, but monomials that others cover between
    them stay, and a target outside the class goes unnoticed.

    >>> from fmodel import run
    >>> from fmodel.pac import Distribution, exact_stat
    >>> oracle = exact_stat(Dnf([[1, 2], [-3]]), Distribution.uniform(4))
    >>> print(run(dnf_learner(4, 2)(oracle, epsilon=0.1)))
    ¬x3 ∨ (x1 ∧ x2)
    """

    @effectful
    def learn(stat: Stat, epsilon: float) -> Dnf:
        expect(stat, Stat)
        monomials, epsilon = all_monomials(n, k), accuracy(epsilon)
        tau = tolerance_for(monomials, epsilon)
        kept = implicants(stat, monomials, tau)
        if not cover:
            return Dnf(_with_positives(stat, kept, tau))
        chosen = _irredundant(stat, _cover(stat, kept, tau, reporter(progress)), tau)
        h = Dnf(chosen)
        error = ask_one(stat, disagrees(h), tau)
        if error > epsilon / 8:  # rare, for a target in the class and answers within τ
            h = Dnf(_irredundant(stat, _salvage(stat, monomials, chosen, tau, epsilon), tau))
            error = ask_one(stat, disagrees(h), tau)
        require_fit(error, epsilon, tau, f"{k}-DNF")
        return h

    return learn


def implicants(stat: Stat, monomials: Monomials, tau: float) -> Monomials:
    """Kearns's step, an estimate of M_k(f): the shortest monomials that hold on no negatives."""
    return monomials[ask(stat, MonomialQueries(monomials, NEGATIVE), tau) <= 2 * tau].unsubsumed()


def _with_positives(stat: Stat, monomials: Monomials, tau: float) -> Monomials:
    if not monomials:
        return monomials
    return monomials[ask(stat, MonomialQueries(monomials, POSITIVE), tau) > 2 * tau]


def _cover(stat: Stat, candidates: Monomials, tau: float, progress: Progress) -> Monomials:
    """Take the candidate that covers the most new positives, until none covers any."""
    chosen, total = candidates[:0], len(candidates)
    while candidates:
        gains = ask(stat, MonomialQueries(candidates, POSITIVE, outside=chosen), tau)
        useful = gains > 2 * tau
        if useful.any():
            best = heaviest(np.where(useful, gains, -np.inf), tau)
            chosen, useful[best] = chosen + candidates[[best]], False
        candidates = candidates[useful]
        progress(total - len(candidates), total)
    return chosen


def _irredundant(stat: Stat, chosen: Monomials, tau: float) -> Monomials:
    """Drop, one at a time, each monomial whose positives the others cover."""
    while len(chosen) > 1:
        own = ask(stat, _covered_only_by_each(chosen), tau, len(chosen))
        if own.min() > 2 * tau:
            break
        chosen = chosen[np.arange(len(chosen)) != np.argmin(own)]
    return chosen


def _covered_only_by_each(monomials: Monomials) -> Queries:
    def queries(points: Bits, labels: Bits) -> Bits:
        held = MonomialQueries(monomials)(points, labels)
        alone: Bits = held.sum(axis=0) == 1
        return held & alone & is_positive(points, labels)

    return queries


def _salvage(
    stat: Stat, candidates: Monomials, chosen: Monomials, tau: float, epsilon: float
) -> Monomials:
    """Go on with the purest monomials that lower the error, while it can still end within ε.

    An oracle with too few draws for τ makes true implicants look slightly impure.
    """
    mistakes = 0.0
    while candidates and mistakes <= epsilon:
        right = ask(stat, MonomialQueries(candidates, POSITIVE, outside=chosen), tau)
        wrong = ask(stat, MonomialQueries(candidates, NEGATIVE, outside=chosen), tau)
        useful = np.flatnonzero(right - wrong > 2 * tau)
        if len(useful) == 0:
            break
        best = int(useful[purest(right[useful], wrong[useful], tau)])
        chosen, mistakes = chosen + candidates[[best]], mistakes + wrong[best]
        candidates = candidates[useful[useful != best]]
    return chosen
