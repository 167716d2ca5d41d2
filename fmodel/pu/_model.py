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
from fmodel.pu._state import Space, Target

MOST_RULES = 40
RATES = (1e-5, 0.003, 0.015, 0.05, 0.12, 0.25, 0.4, 0.6, 0.8, 1.0)
GRADE_WEIGHTS = (0.36, *[0.06] * 8, 0.36)
ONE_MORE = 0.95
PRIOR_POWER = -0.5  # halfway between flat in the share of positives and flat in its logarithm


@dataclass(frozen=True)
class Draft:
    """A list of rules as the sampler has it: literals and a grade for each, and a last grade."""

    rules: tuple[tuple[tuple[int, ...], int], ...]
    otherwise: int


@dataclass(frozen=True)
class Search:
    """How to search. ``tick`` is called after each slice of compiled work."""

    max_conditions: int
    prior: float | None
    rng: np.random.Generator
    tick: Callable[[], None]


def target_for(space: Space, max_conditions: int, ratio: float, *, free_prior: bool) -> Target:
    return Target(
        rates=np.array(RATES),
        grade_weights=np.array(GRADE_WEIGHTS),
        length_weights=np.array([0, *[1.5 / max_conditions] * max_conditions]),
        column_weight=4.0 * len(space.domain),
        form_weight=1.0,
        one_more=ONE_MORE,
        ratio=ratio,
        prior_power=PRIOR_POWER,
        free_prior=free_prior,
        free_grades=True,
    )


def scores(rates: Floats, ratio: float, prior: float) -> Floats:
    """For each rate, the log-likelihood of a marked row and of an unlabeled one."""
    odds = rates * ratio / prior
    return np.stack([-np.log1p(1 / odds), -np.log1p(odds)], axis=-1)


def log_prior(draft: Draft, space: Space, target: Target) -> float:
    """Up to a constant. Its negative is the length of the rules' description."""
    grades = [*(grade for _, grade in draft.rules), draft.otherwise] * target.free_grades
    lengths = [len(literals) for literals, _ in draft.rules]
    forms = [int(space.form[i]) for literals, _ in draft.rules for i in literals]
    columns = [int(space.column[form]) for form in forms]
    base = {int(space.tag[form]): target.form_weight * space.weight[form] for form in forms}
    of_forms = _rising((int(space.tag[form]) for form in forms), base.__getitem__) - _rising(
        (int(space.domain[column]) for column in columns), lambda _: target.form_weight
    )
    return (
        len(draft.rules) * math.log(target.one_more)
        + _urn(lengths, target.length_weights)
        + _urn(grades, target.grade_weights)
        + _urn(columns, np.full(len(space.domain), target.column_weight / len(space.domain)))
        + of_forms
        - sum(math.log(space.first_literal[f + 1] - space.first_literal[f]) for f in forms)
    )


def _urn(draws: list[int], weights: Floats) -> float:
    """The log-probability of these draws from an urn that gains a ball like each one drawn."""
    return _rising(draws, weights.item) - _rising([0] * len(draws), lambda _: weights.sum())


def _rising(draws: Iterable[int], weight: Callable[[int], float]) -> float:
    return sum(math.log(weight(x) + i) for x, n in Counter(draws).items() for i in range(n))
