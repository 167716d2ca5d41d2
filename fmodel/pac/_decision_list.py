"""k-decision lists from statistical queries: Rivest's greedy learner, as Kearns adapted it."""

import numpy as np

from fmodel.core import Progress, reporter
from fmodel.pac._concepts import DecisionList, Monomial
from fmodel.pac._consult import ask, ask_one, effectful, expect
from fmodel.pac._greedy import heaviest, purest, require_fit, tolerance_for
from fmodel.pac._learners import SqLearner, accuracy
from fmodel.pac._monomials import Monomials, all_monomials
from fmodel.pac._oracles import Stat
from fmodel.pac._queries import NEGATIVE, POSITIVE, MonomialQueries, disagrees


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

    @effectful
    def learn(stat: Stat, epsilon: float) -> DecisionList:
        expect(stat, Stat)
        monomials, epsilon = all_monomials(n, k), accuracy(epsilon)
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
