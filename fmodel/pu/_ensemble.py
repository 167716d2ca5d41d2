"""A sample of the plausible lists of rules, whose average ranks rows better than any one list."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fmodel._table import Condition, Table
from fmodel.core import DataError, Floats, Ints, show
from fmodel.core._support import positive
from fmodel.pu._space import Words, as_words

RatedList: TypeAlias = tuple[tuple[tuple[int, ...], float], ...]
"""For each rule, the numbers of its conditions and its rate. The last rule has no conditions."""

_BLOCK = 2**18  # rows that are scored at once


@dataclass(frozen=True, repr=False)
class Ensemble:
    """Equally likely lists, which number their conditions by position in ``conditions``.

    ``factor`` carries their average from the prior that they imply to the one that was estimated.
    """

    conditions: tuple[Condition, ...]
    lists: tuple[RatedList, ...]
    factor: float = 1.0

    def __post_init__(self) -> None:
        conditions: object = self.conditions
        if type(conditions) is not tuple or not all(isinstance(c, Condition) for c in conditions):
            raise DataError(f"expected a tuple of conditions, not {show(conditions)}")
        if type(self.lists) is not tuple or not self.lists:
            raise DataError(f"expected a tuple of one list or more, not {show(self.lists)}")
        for rules in self.lists:
            if not _is_rated_list(rules, len(self.conditions)):
                raise DataError(
                    "each rule of a list needs the numbers of its conditions and a probability, "
                    f"and the last has no conditions; found {show(rules)}"
                )
        object.__setattr__(self, "factor", positive("factor", self.factor))

    def score(self, table: Table) -> Floats:
        total = np.zeros(len(table))
        for start in range(0, len(table), _BLOCK):
            block, sums = table.take(slice(start, start + _BLOCK)), total[start : start + _BLOCK]
            truth = np.empty((len(self.conditions), -(-len(block) // 64)), np.uint64)
            for words, condition in zip(truth, self.conditions, strict=True):
                words[:] = as_words(condition.holds(block[condition.column]))
            for rules in self.lists:
                bodies, rates = zip(*rules, strict=True)
                covers = np.array([np.bitwise_and.reduce(truth[list(body)]) for body in bodies])
                sums += np.take(rates, first_met(covers[:-1])[: len(block)])
        return rescaled(total / len(self.lists), self.factor)

    def __repr__(self) -> str:
        return f"<Ensemble: {len(self.lists)} lists over {len(self.conditions):,} conditions>"


def _is_rated_list(rules: object, conditions: int) -> bool:
    def is_rule(rule: object) -> bool:
        match rule:
            case tuple((tuple(body), float(rate) | int(rate))):
                return 0 <= rate <= 1 and all(type(i) is int and 0 <= i < conditions for i in body)
        return False

    return type(rules) is tuple and all(map(is_rule, rules)) and bool(rules) and not rules[-1][0]


def first_met(covers: Words) -> Ints:
    """For each row, the position of the first of these sets that holds it, or ``len(covers)``."""
    left = ~np.bitwise_or.accumulate(covers, axis=0)
    passed = np.unpackbits(left.view(np.uint8), axis=1, bitorder="little")
    first: Ints = passed.sum(axis=0, dtype=np.min_scalar_type(len(covers))).astype(np.int64)
    return first


def rescaled(probabilities: Floats, factor: float) -> Floats:
    """Probabilities times ``factor``. Those that grow level off below 1, to keep their order."""
    rest = np.maximum(1 - probabilities, 0)  # an average of ones can round to just over 1
    scaled: Floats = factor * probabilities if factor <= 1 else 1 - rest**factor
    return scaled
