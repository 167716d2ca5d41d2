"""The probability model behind the rules, in plain form. ``_sampler`` draws from it.

Pool the two samples, and call the rows of the positive one *marked*. If a share f of the rows
like x is positive, and a share π of everyone, then

    odds(x is marked) = f · (positives ÷ unlabeled) ÷ π

This is the paper's μ_f(x) = μ(x)/μ(f), read as a likelihood. A list of rules gives each row its f:
each rule has a *grade*, which is one of a few rates.

The prior: π has a density in proportion to 1/√π, which has no peak at any typical share. The number
of rules is geometric. Their lengths, grades, columns and forms come from Pólya urns, so that rules
resemble each other, and most are graded 0 or 1, as in the paper.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fmodel.core import Floats
from fmodel.pu._space import Space

MOST_CONDITIONS = 12  # in one rule

# The prior on lists of rules.
LIST_RULES = 40  # a sampled list may be this long, however few rules the user wants to read
RATES = (1e-5, 0.003, 0.015, 0.05, 0.12, 0.25, 0.4, 0.6, 0.8, 1.0)  # finer where logs differ more
GRADE_WEIGHTS = (0.36, *[0.06] * 8, 0.36)  # most rules are all negative or all positive
LENGTH_WEIGHT = 1.5  # small, so that the rules of a list soon share a length
COLUMN_WEIGHT = 4.0  # for each column; large, so that one use hardly favours a column
ONE_MORE = 0.95  # the odds of one more rule: its conditions already pay for it
PRIOR_POWER = -0.5  # halfway between flat in the share of positives and flat in its logarithm


A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True)
class RuleList(Generic[A]):
    """The conditions and the grade of each rule, and the grade of the rows that meet none."""

    rules: tuple[tuple[tuple[A, ...], int], ...]
    otherwise: int

    @property
    def bodies(self) -> list[tuple[A, ...]]:
        return [body for body, _ in self.rules]

    @property
    def grades(self) -> list[int]:
        return [*(grade for _, grade in self.rules), self.otherwise]

    def map(self, f: Callable[[A], B]) -> "RuleList[B]":
        rules = tuple((tuple(map(f, body)), grade) for body, grade in self.rules)
        return RuleList(rules, self.otherwise)


CodedList = RuleList[int]
"""A list as the sampler has it, with the numbers of literals for conditions."""


@dataclass(frozen=True)
class Settings:
    """What the caller chose. ``progress`` is called after each round of steps."""

    max_conditions: int
    max_rules: int
    prior: float | None
    rng: np.random.Generator
    progress: Callable[[], None]


@dataclass(frozen=True, eq=False)
class Density:
    """The distribution that a chain samples. Weights are the starting counts of Pólya urns."""

    rates: Floats  # grade -> P(positive)
    grade_weights: Floats
    length_weights: Floats  # for each number of conditions, from 0
    one_more: float  # the prior odds of one more rule
    max_rules: int
    ratio: float  # marked rows for each other row
    free_prior: bool  # whether that share is sampled too
    free_grades: bool  # if not, every new rule has the top grade, as in a DNF


def density_for(settings: Settings, ratio: float) -> Density:
    most = settings.max_conditions
    return Density(
        rates=np.array(RATES),
        grade_weights=np.array(GRADE_WEIGHTS),
        length_weights=np.array([0, *[LENGTH_WEIGHT / most] * most]),
        one_more=ONE_MORE,
        max_rules=max(settings.max_rules, LIST_RULES),
        ratio=ratio,
        free_prior=settings.prior is None,
        free_grades=True,
    )


def log_likelihoods(rates: Floats, ratio: float, prior: float) -> Floats:
    """For each rate, the log-likelihood of a marked row and of an unlabeled one."""
    odds = rates * ratio / prior
    return np.stack([-np.log1p(1 / odds), -np.log1p(odds)], axis=-1)


def log_prior(coded: CodedList, space: Space, density: Density) -> float:
    """Up to a constant. Its negative is the length of the rules' description."""
    grades = coded.grades * density.free_grades
    lengths = list(map(len, coded.bodies))
    forms = [int(space.form[i]) for body in coded.bodies for i in body]
    columns = [int(space.column[form]) for form in forms]
    base = {int(space.tag[form]): space.weight[form] for form in forms}
    tags, domains = space.tag[forms].tolist(), space.domain[columns].tolist()
    return (
        len(coded.rules) * math.log(density.one_more)
        + _urn(lengths, density.length_weights)
        + _urn(grades, density.grade_weights)
        + _urn(columns, np.full(len(space.domain), COLUMN_WEIGHT))
        + _rising(tags, base.__getitem__)
        - _rising(domains, lambda _: 1.0)
        - sum(math.log(space.first_literal[f + 1] - space.first_literal[f]) for f in forms)
    )


def _urn(draws: list[int], weights: Floats) -> float:
    """The log-probability of these draws from an urn that gains a ball like each one drawn."""
    return _rising(draws, weights.item) - _rising([0] * len(draws), lambda _: weights.sum())


def _rising(draws: Iterable[int], weight: Callable[[int], float]) -> float:
    return sum(math.log(weight(x) + i) for x, n in Counter(draws).items() for i in range(n))
