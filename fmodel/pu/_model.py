"""The probability model behind the rules, in plain form. ``_sampler`` draws from it.

Pool the two samples, and call the rows of the positive one *marked*. If a share f of the rows
like x is positive, and a share π of everyone, then

    odds(x is marked) = f · (positives ÷ unlabeled) ÷ π

This is the paper's μ_f(x) = μ(x)/μ(f), read as a likelihood. A list of rules gives each row its f:
each rule has a *grade*, which is one of a few rates. A priori most rules are graded 0 or 1, as in
the paper, and rules resemble each other in their lengths, grades, columns and forms.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fmodel.core import Floats
from fmodel.pu import _tuning
from fmodel.pu._space import Space


@dataclass(frozen=True)
class CodedList:
    """A list of rules as the sampler has it: literals and a grade for each, and a last grade."""

    rules: tuple[tuple[tuple[int, ...], int], ...]
    otherwise: int

    @property
    def bodies(self) -> list[tuple[int, ...]]:
        return [body for body, _ in self.rules]

    @property
    def grades(self) -> list[int]:
        return [*(grade for _, grade in self.rules), self.otherwise]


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
    """The distribution that a chain samples. A *weight* is the balls in an urn at the start."""

    rates: Floats  # grade -> P(positive)
    grade_weights: Floats
    length_weights: Floats  # for each number of conditions, from 0
    column_weight: float  # for each column
    form_weight: float  # for all the forms of a domain
    one_more: float  # the prior odds of one more rule
    max_rules: int
    ratio: float  # marked rows for each other row
    prior_power: float  # the density of the share of positives goes as this power of it
    free_prior: bool  # whether that share is sampled too
    free_grades: bool  # if not, every new rule has the top grade, as in a DNF


def density_for(settings: Settings, ratio: float) -> Density:
    most = settings.max_conditions
    return Density(
        rates=np.array(_tuning.RATES),
        grade_weights=np.array(_tuning.GRADE_WEIGHTS),
        length_weights=np.array([0, *[_tuning.LENGTH_WEIGHT / most] * most]),
        column_weight=_tuning.COLUMN_WEIGHT,
        form_weight=_tuning.FORM_WEIGHT,
        one_more=_tuning.ONE_MORE,
        max_rules=max(settings.max_rules, _tuning.LIST_RULES),
        ratio=ratio,
        prior_power=_tuning.PRIOR_POWER,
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
    base = {int(space.tag[form]): density.form_weight * space.weight[form] for form in forms}
    of_forms = _rising((int(space.tag[form]) for form in forms), base.__getitem__) - _rising(
        (int(space.domain[column]) for column in columns), lambda _: density.form_weight
    )
    return (
        len(coded.rules) * math.log(density.one_more)
        + _urn(lengths, density.length_weights)
        + _urn(grades, density.grade_weights)
        + _urn(columns, np.full(len(space.domain), density.column_weight))
        + of_forms
        - sum(math.log(space.first_literal[f + 1] - space.first_literal[f]) for f in forms)
    )


def _urn(draws: list[int], weights: Floats) -> float:
    """The log-probability of these draws from an urn that gains a ball like each one drawn."""
    return _rising(draws, weights.item) - _rising([0] * len(draws), lambda _: weights.sum())


def _rising(draws: Iterable[int], weight: Callable[[int], float]) -> float:
    return sum(math.log(weight(x) + i) for x, n in Counter(draws).items() for i in range(n))
