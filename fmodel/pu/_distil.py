"""One short list of rules that decides as the average of many does.

Each row is copied as often as a mistake on it would cost, and labelled with the better decision.
The sampler then anneals over lists with two grades, trading mistakes against description.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fmodel.core import Floats
from fmodel.pu._model import RATES, CodedList, Density, Settings, State, log_prior
from fmodel.pu._space import Catalogue, Space

ANNEALING_ROUNDS, ANNEALING_STEPS = 20, 180
COPIES = 3000  # a smaller table's rows are copied up to this many, to carry their weights
ROW_WORTH = 12.0  # nats for a sure row decided rightly, in a small table
CLASS_WORTH = 2000.0  # nats for the whole of the smaller class, in a large one
RULE_COST = 2.0  # nats beyond a rule's description, since people must read it

NOTHING = CodedList((), 0)


def row_weights(probabilities: Floats, ratio: float, prior: float) -> Floats:
    """Weights with which the marked and the unlabeled rows together stand for everyone."""
    return 1 / (1 + probabilities * ratio / prior)


def gains_of(probabilities: Floats, ratio: float, prior: float, level: float = 0.5) -> Floats:
    """What calling each row positive gains, in units of one sure unlabeled row."""
    weights = row_weights(probabilities, ratio, prior)
    return (probabilities - level) / max(level, 1 - level) * weights


def decided(coded: CodedList, level: float) -> CodedList:
    """The same rules with two grades: 1 for the rates above ``level``, and 0 for the others."""
    rules = tuple((body, int(RATES[grade] > level)) for body, grade in coded.rules)
    return CodedList(rules, int(RATES[coded.otherwise] > level))


def distil(
    literals: Catalogue,
    gains: Floats,
    settings: Settings,
    max_rules: int,
    class_worth: float = CLASS_WORTH,
    dnfs: Sequence[CodedList] = (NOTHING,),
    lists: Sequence[CodedList] = (),
) -> dict[CodedList, float]:
    """Lists with their merits, from chains that start from these DNFs, and stay DNFs, or lists."""
    repeats = max(1.0, COPIES / len(gains))
    scale = repeats / max(np.abs(gains).max(), 1e-9)
    copies = np.diff(np.round(np.cumsum(np.abs(gains) * scale)), prepend=0).astype(np.int64)
    rows = np.repeat(np.arange(len(gains)), copies)
    yes = gains[rows] > 0
    if yes.all() or not yes.any():
        return {CodedList((), int(yes.any())): 0.0}
    space = literals.space(rows, yes, ~yes)
    worth = min(ROW_WORTH / repeats, class_worth / min(yes.sum(), (~yes).sum()))
    lengths, grades = settings.density.length_weights, np.array([0.5, 0.5])
    density = Density(lengths, max_rules, grades, one_more=math.exp(-RULE_COST))
    passed = (
        pair
        for free, starts in ((False, dnfs), (True, lists))
        for start in starts
        for pair in _anneal(space, density._replace(free_grades=free), start, worth, settings)
    )
    return dict(sorted(passed, key=lambda pair: pair[1]))  # of equal lists, the best merit stays


def _anneal(
    space: Space, density: Density, start: CodedList, worth: float, settings: Settings
) -> Iterator[tuple[CodedList, float]]:
    """The lists that a cooling chain passes, each with its merit."""
    from fmodel.pu._sampler import advance

    state = State(replace(start, rules=start.rules[: density.max_rules]), -worth * np.eye(2))
    for beta in np.geomspace(0.4, 1.3, ANNEALING_ROUNDS).tolist():
        state = advance(state, space, density, beta, ANNEALING_STEPS, settings.rng)
        merit = state.fit + log_prior(state.coded, space, density)
        # A list pays for its freedom, so a DNF that does about as well is preferred.
        yield state.coded, merit - RULE_COST * density.free_grades
        settings.progress()
