"""The greedy SQ learners: Kearns's of k-DNF, and Rivest's of k-decision lists.

Both ask every query at τ = ε/(8L), for L monomials, and call an answer of at most 2τ *nothing*.
A true 0 is then nothing with room to spare for rounding, and nothing is truly at most 3τ.
"""

import numpy as np

from fmodel.core import Floats, Progress, reporter
from fmodel.pac._concepts import Bits, DecisionList, Dnf, Monomial
from fmodel.pac._oracles import OutsideClassError, SqLearner, Stat, ask, ask_one, checked, effectful
from fmodel.pac._queries import (
    NEGATIVE,
    POSITIVE,
    MonomialQueries,
    Monomials,
    Queries,
    all_monomials,
    disagrees,
    is_positive,
)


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

    @checked
    @effectful
    def learn(stat: Stat, epsilon: float) -> Dnf:
        monomials = all_monomials(n, k)
        tau = tolerance_for(monomials, epsilon)
        kept = implicants(stat, monomials, tau)
        if not cover:
            return Dnf(kept[ask(stat, MonomialQueries(kept, POSITIVE), tau) > 2 * tau])
        chosen = _irredundant(stat, _cover(stat, kept, tau, reporter(progress)), tau)
        h = Dnf(chosen)
        error = ask_one(stat, disagrees(h), tau)
        if error > epsilon / 8:  # rare, for a target in the class and answers within τ
            h = Dnf(_irredundant(stat, _second_pass(stat, monomials, chosen, tau, epsilon), tau))
            error = ask_one(stat, disagrees(h), tau)
        require_fit(error, epsilon, tau, f"{k}-DNF")
        return h

    return learn


def implicants(stat: Stat, monomials: Monomials, tau: float) -> Monomials:
    """Kearns's step, an estimate of M_k(f): the shortest monomials that hold on no negatives."""
    return monomials[ask(stat, MonomialQueries(monomials, NEGATIVE), tau) <= 2 * tau].unsubsumed()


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


def _second_pass(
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


def decision_list_learner(
    n: int, k: int, *, progress: Progress | None = None
) -> SqLearner[DecisionList]:
    """Learn a decision list whose rules have at most k literals over n variables.

    Each round appends the heaviest monomial that sees one label only on the undecided points.
    There always is one: the target's first monomial not yet used. Monomials that are too light
    to matter are set aside, with their points, rather than listed. Each of the L monomials costs
    at most 5τ, so the error is at most 5ε/8. The error is then measured, and an error above ε is
    a ``Failure``.

    >>> from fmodel import run
    >>> from fmodel.pac import Distribution, exact_stat
    >>> f = DecisionList([([1], False), ([2], True), ([3], False)], default=True)
    >>> print(run(decision_list_learner(3, 1)(exact_stat(f, Distribution.uniform(3)), 0.1)))
    if x1 then 0, elif x2 then 1, elif x3 then 0, else 1
    """

    @checked
    @effectful
    def learn(stat: Stat, epsilon: float) -> DecisionList:
        monomials = all_monomials(n, k)
        tau = tolerance_for(monomials, epsilon)
        h = _greedy_list(stat, monomials, tau, epsilon, reporter(progress))
        require_fit(ask_one(stat, disagrees(h), tau), epsilon, tau, f"{k}-decision list")
        return h

    return learn


def _greedy_list(
    stat: Stat, monomials: Monomials, tau: float, epsilon: float, progress: Progress
) -> DecisionList:
    rules: list[tuple[Monomial, bool]] = []
    unused, used, mistakes = monomials, monomials[:0], 0.0
    while True:  # unused[0] is the empty monomial: it ends the list. Each round uses another.
        zeros = ask(stat, MonomialQueries(unused, NEGATIVE, outside=used), tau)
        ones = ask(stat, MonomialQueries(unused, POSITIVE, outside=used), tau)
        right, wrong = np.maximum(zeros, ones), np.minimum(zeros, ones)
        spent = right + wrong <= 3 * tau
        pure = (wrong <= 2 * tau) & ~spent
        best = None
        if pure.any():
            best = heaviest(np.where(pure, right, -np.inf), tau)
        elif not spent.any():  # never, for a target in the class and answers within τ
            best = purest(right, wrong, tau)
        if best == 0 or spent[0] or mistakes > epsilon:
            progress(len(monomials), len(monomials))
            return _trimmed(rules, default=bool(ones[0] > zeros[0]))
        if best is not None:
            rules.extend((m, bool(ones[best] > zeros[best])) for m in unused[[best]])
            mistakes, spent[best] = mistakes + wrong[best], True
        unused, used = unused[~spent], used + unused[spent]
        progress(len(used), len(monomials))


def _trimmed(rules: list[tuple[Monomial, bool]], default: bool) -> DecisionList:
    """The list without the last rules that only repeat the default."""
    end = max((i + 1 for i, (_, label) in enumerate(rules) if label != default), default=0)
    return DecisionList(rules[:end], default)


def tolerance_for(monomials: Monomials, epsilon: float) -> float:
    return epsilon / (8 * len(monomials))


def heaviest(masses: Floats, tau: float) -> int:
    """The first, and so the shortest, of those that may truly be the heaviest."""
    return int(np.argmax(masses >= masses.max() - 2 * tau))


def purest(right: Floats, wrong: Floats, tau: float) -> int:
    """The rule with the least share of mistakes; of two flawless rules, the heavier."""
    return int(np.argmin((wrong + 2 * tau) / (right + wrong + 4 * tau)))


def require_fit(error: float, epsilon: float, tau: float, concept_class: str) -> None:
    """Refuse a hypothesis unless its measured error proves that it is within ε."""
    if error + tau > epsilon:
        raise OutsideClassError(
            f"the best {concept_class} that was found has an error of {error:.3g}, and epsilon is "
            f"{epsilon:.3g}: the target is not a {concept_class}, or the answers were not within "
            f"the tolerance {tau:.3g}; raise k or epsilon, or give the oracle more draws"
        )
