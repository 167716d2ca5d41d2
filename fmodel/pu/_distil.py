"""One short list of rules that decides as the posterior's average does.

Each row is copied as often as a mistake on it would cost, and labelled with the better decision.
The same sampler then anneals over lists with two grades, trading mistakes against description.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fmodel.core._table_conditions import Condition
from fmodel.core._types import Floats
from fmodel.pu._model import RATES, Draft, log_prior, target_for
from fmodel.pu._posterior import Posterior, Search
from fmodel.pu._samples import Samples
from fmodel.pu._space import draft_of, new_chain
from fmodel.pu._state import Space, Target

STARTS, SLICES, STEPS = 4, 30, 120
_COPIES = 3000  # rows, at which copying stops
_ROW_WORTH = 2.0  # nats for a sure row decided rightly, in a small table
_CLASS_WORTH = 1000.0  # nats for the whole of the smaller class, in a large one
_RULE_COST = 2.0  # nats beyond its description, since people must read it


@dataclass(frozen=True)
class Decisions:
    """Rules with their verdicts, but as yet no probabilities."""

    rules: tuple[tuple[tuple[Condition, ...], bool], ...]
    otherwise: bool

    @property
    def bodies(self) -> list[tuple[Condition, ...]]:
        return [body for body, _ in self.rules]

    @property
    def verdicts(self) -> list[bool]:
        return [*(verdict for _, verdict in self.rules), self.otherwise]


def distil(samples: Samples, found: Posterior, search: Search, level: float) -> Decisions:
    """Rules for the rows whose chance of being positive is above ``level``."""
    gains = _gains(samples, found, level)
    scale = max(1.0, _COPIES / len(gains)) / max(1.0, np.abs(gains).mean())
    copies = np.diff(np.round(np.cumsum(np.abs(gains) * scale)), prepend=0).astype(np.int64)
    yes, no = (np.repeat(np.arange(len(gains)), copies * side) for side in (gains > 0, gains < 0))
    if not len(yes) or not len(no):
        return Decisions((), bool(len(yes)))
    space, _ = found.catalogue.space(yes, no)
    worth = min(_ROW_WORTH / scale, _CLASS_WORTH / min(len(yes), len(no)))
    base = target_for(space, search.max_conditions, 0.0, free_prior=False)._replace(
        rates=np.array([0.0, 1.0]),
        grade_weights=np.array([0.5, 0.5]),
        one_more=float(np.exp(-_RULE_COST)),
    )
    candidates = (
        candidate
        for free, start in _starts(found, level)
        for candidate in _anneal(space, base._replace(free_grades=free), start, worth, search)
    )
    best = max(candidates, key=lambda candidate: candidate[0])[1]
    condition = found.catalogue.condition
    rules = tuple((tuple(map(condition, body)), grade == 1) for body, grade in best.rules)
    return Decisions(rules, best.otherwise == 1)


def _gains(samples: Samples, found: Posterior, level: float) -> Floats:
    """What calling each row positive gains, in units of one sure unlabeled row.

    Marked rows count too, weighted so that the pooled rows stand for everyone.
    """
    chances = found.chances
    weights = 1 / (1 + chances * samples.ratio / max(found.prior, 0.5 / samples.unlabeled))
    gains: Floats = weights * (chances - level) / max(level, 1 - level)
    return gains


def _starts(found: Posterior, level: float) -> Iterator[tuple[bool, Draft]]:
    """A DNF from nothing, a DNF from the best chain, and lists from the two best chains."""

    def decided(draft: Draft) -> Draft:
        rules = tuple((body, int(RATES[grade] > level)) for body, grade in draft.rules)
        return Draft(rules, int(RATES[draft.otherwise] > level))

    first, second = map(decided, found.drafts[:2])
    yield False, Draft((), 0)
    yield False, Draft(tuple(rule for rule in first.rules if rule[1]), 0)
    yield True, first
    yield True, second


def _anneal(
    space: Space, target: Target, start: Draft, worth: float, search: Search
) -> Iterator[tuple[float, Draft]]:
    """The lists that a cooling chain passes, each with its merit."""
    from fmodel.pu._sampler import advance

    chain = new_chain(space, target, start, worth * (np.eye(2)[::-1] - 1), search.rng)
    for beta in np.geomspace(0.3, 1.3, SLICES).tolist():
        fit = advance(space, target, chain, beta, STEPS)
        draft = draft_of(chain)
        # A list pays for its freedom, so a DNF that does about as well is preferred.
        yield fit + log_prior(draft, space, target) - _RULE_COST * target.free_grades, draft
        search.tick()
