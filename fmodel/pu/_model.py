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
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fmodel.core import Floats, Ints
from fmodel.pu._space import Space

MOST_CONDITIONS = 12  # in one rule

# The prior on lists of rules.
LIST_RULES = 40  # a sampled list may be this long, however few rules the user wants to read
RATES = np.array([1e-5, 0.003, 0.015, 0.05, 0.12, 0.25, 0.4, 0.6, 0.8, 1.0])  # finer near 0
GRADE_WEIGHTS = np.array([0.36, *[0.06] * 8, 0.36])  # most rules are all negative or all positive
LENGTH_WEIGHT = 1.5  # small, so that the rules of a list soon share a length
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


class Density(NamedTuple):
    """The prior on lists. Weights are the balls that Pólya urns start with."""

    length_weights: Floats  # for each number of conditions, from 0
    max_rules: int
    grade_weights: Floats = GRADE_WEIGHTS
    one_more: float = ONE_MORE
    free_prior: bool = False  # whether the share of positives is sampled too
    free_grades: bool = True  # if not, every new rule has the top grade, as in a DNF


@dataclass(frozen=True)
class Settings:
    """What the caller chose. ``progress`` is called after each round of steps."""

    max_conditions: int
    max_rules: int
    prior: float | None
    rng: np.random.Generator
    progress: Callable[[], None]

    @property
    def density(self) -> Density:
        lengths = np.array([0, *[LENGTH_WEIGHT / self.max_conditions] * self.max_conditions])
        return Density(lengths, max(self.max_rules, LIST_RULES), free_prior=self.prior is None)


class State(NamedTuple):
    """Where a chain stands. The last two fields tell of the steps that led there."""

    coded: CodedList
    scores: Floats  # grade -> the log-likelihood of a marked row, and that of another
    prior: float = 1.0  # the share of positives that those are for
    counts: Ints = np.zeros((0, 2), np.int64)  # rule -> its marked rows, and its others
    empty_share: float = 0.0  # of the steps, which ended with no rule but the last

    @property
    def fit(self) -> float:
        """The log-likelihood."""
        return float(np.vdot(self.counts, self.scores[self.coded.grades]))


def log_likelihoods(rates: Floats, ratio: float, prior: float) -> Floats:
    """For each rate, the log-likelihood of a marked row and of an unlabeled one."""
    odds = rates * ratio / prior
    return np.stack([-np.log1p(1 / odds), -np.log1p(odds)], axis=-1)


def log_prior(coded: CodedList, space: Space, density: Density) -> float:
    """Up to a constant. Its negative is the length of the rules' description."""
    used = space.literals[[literal for body in coded.bodies for literal in body]]
    return (
        len(coded.rules) * math.log(density.one_more)
        + _urn(list(map(len, coded.bodies)), density.length_weights)
        + _urn(coded.grades * density.free_grades, density.grade_weights)
        + _rising([*used["column"].tolist(), *used["form"].tolist()], space.balls)
        - _rising([-1] * len(used) + used["domain"].tolist(), space.balls)
        - float(np.log(used["alike"]).sum())
    )


def _urn(draws: list[int], balls: Floats) -> float:
    """The log-probability of these draws from an urn that gains a ball like each one drawn."""
    return _rising(draws, balls) - _rising([0] * len(draws), balls.sum(keepdims=True))


def _rising(draws: Iterable[int], balls: Floats) -> float:
    return sum(math.log(balls[x] + i) for x, n in Counter(draws).items() for i in range(n))
