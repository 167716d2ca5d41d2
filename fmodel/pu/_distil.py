"""One short list of rules that decides as the average of many does.

Each row is copied as often as a mistake on it would cost, and labelled with the better decision.
The sampler then anneals over lists with two grades, trading mistakes against description.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fmodel.core import Floats
from fmodel.pu._model import RATES, Draft, Search, log_prior, target_for
from fmodel.pu._space import Catalogue, draft_of, new_chain
from fmodel.pu._state import Space, Target

SLICES, STEPS = 20, 180
NOTHING = Draft((), 0)
_COPIES = 3000  # rows, at which copying stops
_ROW_WORTH = 5.0  # nats for a sure row decided rightly, in a small table
_CLASS_WORTH = 2000.0  # nats for the whole of the smaller class, in a large one
_RULE_COST = 2.0  # nats beyond its description, since people must read it


def gains_of(chances: Floats, ratio: float, prior: float, level: float = 0.5) -> Floats:
    """What calling each row positive gains, in units of one sure unlabeled row.

    Marked rows count too, so all are weighted for the pooled rows to stand for everyone.
    """
    return (chances - level) / max(level, 1 - level) / (1 + chances * ratio / prior)


def decided(draft: Draft, level: float) -> Draft:
    """The same rules with two grades: 1 for the rates above ``level``, and 0 for the others."""
    rules = tuple((body, int(RATES[grade] > level)) for body, grade in draft.rules)
    return Draft(rules, int(RATES[draft.otherwise] > level))


def distil(
    literals: Catalogue,
    gains: Floats,
    search: Search,
    *,
    dnfs: Sequence[Draft] = (NOTHING,),
    lists: Sequence[Draft] = (),
) -> Draft:
    """The best list found by chains that start from these DNFs, and stay DNFs, and these lists."""
    scale = max(1.0, _COPIES / len(gains)) / max(np.abs(gains).max(), 1e-9)
    copies = np.diff(np.round(np.cumsum(np.abs(gains) * scale)), prepend=0).astype(np.int64)
    yes, no = (np.repeat(np.arange(len(gains)), copies * side) for side in (gains > 0, gains < 0))
    if not len(yes) or not len(no):
        return Draft((), int(len(yes) > 0))
    space, _ = literals.space(yes, no)
    worth = min(_ROW_WORTH / max(1.0, _COPIES / len(gains)), _CLASS_WORTH / min(len(yes), len(no)))
    target = target_for(space, search.max_conditions, 0.0, free_prior=False)._replace(
        rates=np.array([0.0, 1.0]),
        grade_weights=np.array([0.5, 0.5]),
        one_more=float(np.exp(-_RULE_COST)),
    )
    candidates = (
        candidate
        for free, starts in ((False, dnfs), (True, lists))
        for start in starts
        for candidate in _anneal(space, target._replace(free_grades=free), start, worth, search)
    )
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _anneal(
    space: Space, target: Target, start: Draft, worth: float, search: Search
) -> Iterator[tuple[float, Draft]]:
    """The lists that a cooling chain passes, each with its merit."""
    from fmodel.pu._sampler import advance

    chain = new_chain(space, target, start, worth * (np.eye(2)[::-1] - 1), search.rng)
    for beta in np.geomspace(0.4, 1.3, SLICES).tolist():
        fit = advance(space, target, chain, beta, STEPS)
        draft = draft_of(chain)
        # A list pays for its freedom, so a DNF that does about as well is preferred.
        yield fit + log_prior(draft, space, target) - _RULE_COST * target.free_grades, draft
        search.tick()
