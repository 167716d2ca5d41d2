"""A sample of the plausible lists of rules, whose average ranks rows better than any one list."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from fmodel._table import Condition, Schema, Table
from fmodel.core import DataError, Floats, show
from fmodel.core._support import positive
from fmodel.pu._posterior import Posterior
from fmodel.pu._space import as_words, first_met

RatedList: TypeAlias = tuple[tuple[tuple[int, ...], float], ...]
"""For each rule, the numbers of its conditions and its rate. The last rule has no conditions."""

# What is kept for scoring. The two budgets leave a stored rule set under 1 MB.
ENSEMBLE_LISTS = 96  # more take longer to score, and rank hardly better
ENSEMBLE_BYTES, LEVEL_BYTES = 550_000, 200_000
_STORED_EXTRA = 30  # bytes that a stored condition may take beyond its repr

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


def rescaled(probabilities: Floats, factor: float) -> Floats:
    """Probabilities times ``factor``. Those that grow level off below 1, to keep their order."""
    rest = np.maximum(1 - probabilities, 0)  # an average of ones can round to just over 1
    scaled: Floats = factor * probabilities if factor <= 1 else 1 - rest**factor
    return scaled


def ensemble_of(found: Posterior, factor: float) -> Ensemble:
    """Evenly spaced draws, as many as fit."""
    condition = cache(found.catalogue.condition)

    def sample(size: int) -> Ensemble:
        chosen = np.searchsorted(found.weights.cumsum(), (np.arange(size) + 0.5) / size)
        draws = [found.draws[i] for i in chosen]
        used = sorted({literal for draw in draws for body in draw.coded.bodies for literal in body})
        number = {literal: i for i, literal in enumerate(used)}
        lists = tuple(
            tuple(
                (tuple(number[literal] for literal in body), float(f"{rate:.3g}"))
                for body, rate in zip([*draw.coded.bodies, ()], draw.rates, strict=True)
            )
            for draw in draws
        )
        return Ensemble(tuple(map(condition, used)), lists, factor)

    ensemble = sample(ENSEMBLE_LISTS)
    while len(ensemble.lists) > 1 and _stored_size(ensemble) > ENSEMBLE_BYTES:
        ensemble = sample(2 * len(ensemble.lists) // 3)
    return ensemble


def _stored_size(ensemble: Ensemble) -> int:
    conditions = sum(_STORED_EXTRA + _bytes(condition) for condition in ensemble.conditions)
    return conditions + _bytes(ensemble.lists)


def schema_for(schema: Schema, in_rules: Collection[str], in_lists: Collection[str]) -> Schema:
    """Keep the levels, which serve to warn of unseen ones, of as many used columns as fit."""
    used = (f for f in schema.features if f.name in in_rules or f.name in in_lists)
    kept, left = set(), LEVEL_BYTES
    for feature in sorted(used, key=lambda f: (f.name not in in_rules, len(f.levels))):
        if len(feature.levels) < left and (size := _bytes(feature.levels)) <= left:
            kept.add(feature.name)
            left -= size
    return schema.keeping(kept)


def _bytes(value: object) -> int:
    """About the length of a value as JSON, which spells out what is not ASCII."""
    text = repr(value)
    return len(text) + 4 * (len(text.encode(errors="replace")) - len(text))
