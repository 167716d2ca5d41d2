"""What a learner minimises, from a model and a criterion, and when two costs tie."""

from dataclasses import dataclass
from numbers import Real
from typing import Generic, TypeVar

import numpy as np

from fmodel._engine._float_form import COST, EVIDENCE, MESSAGE
from fmodel.core import (
    Bayesian,
    Bic,
    Criterion,
    Estimable,
    Evidence,
    Floats,
    Mml,
    ParameterError,
    Penalty,
    S,
    Summary,
    Theta,
    X,
    bayesian,
    require_codable,
    show,
)
from fmodel.core._batches import Items

_PROHIBITIVE = 1e200  # stands for an infinite penalty, and can still be added and multiplied


@dataclass(frozen=True)
class Objective(Generic[X, Theta, S]):
    """The sum of the parts' ``cost``, plus the ``price`` of each part after the first."""

    model: Estimable[X, Theta, S]
    """The model, calibrated on the data."""
    what: int
    """``COST``, ``MESSAGE`` or ``EVIDENCE``: which cost of a state matches ``cost``."""
    _criterion: Criterion

    def cost(self, s: S) -> float:
        """The nats that one part costs."""
        return cost_of(self.model, s, self.what)

    def price(self, n: int, cut: float) -> float:
        """The nats for one more part among ``n`` items, where stating the cut takes ``cut``."""
        nats: object = self._criterion.penalty(dof=self.model.dof, n=n, cut=cut)
        if not (isinstance(nats, float | Real) and float(nats) >= 0):
            raise ParameterError(
                f"the criterion {type(self._criterion).__name__} gave the penalty {show(nats)} for "
                f"dof={self.model.dof}, n={n} and cut={cut:.4g}; it must return a number, 0 or more"
            )
        return min(float(nats), _PROHIBITIVE)

    def first_price(self, n: int) -> float:
        """The nats for the first part's parameters, which make costs comparable between models."""
        return 0.0 if self.fixed_price else self.price(n, 0.0)

    @property
    def charges_for_cut(self) -> bool:
        """Whether the price is known to be a function of n, plus the cut."""
        return type(self._criterion) in (Bic, Mml, Evidence)

    @property
    def fixed_price(self) -> bool:
        """Whether the caller set the price in nats, and so asked for no test against noise."""
        return type(self._criterion) is Penalty

    @property
    def min_size(self) -> int:
        """The default for the fewest items in a segment or a leaf.

        With barely one item for each parameter, a fitted spread can shrink to nothing by chance.
        A criterion that is meant to tell structure from noise must not be offered such parts,
        unless a prior holds the spread up.
        """
        dof = 1 if self.what == EVIDENCE else self.model.dof
        return max(1, dof if self.fixed_price else min(2 * dof - 1, dof + 2))


def cost_of(model: Estimable[X, Theta, S], s: S, what: int) -> float:
    """``COST``, ``MESSAGE`` or ``EVIDENCE`` of a statistic, with every term."""
    if what == MESSAGE:
        return require_codable(model).message_length(s)
    if what == EVIDENCE:
        return -float(bayesian(model).log_evidence(s))
    return -float(model.ll(s, model.mle(s)))


def are_alike(model: Summary[X, S], xs: Items[X]) -> bool:
    """Whether every item has the same statistic, so that no cut can gain."""
    first = model.ss(xs[:1])
    try:
        return all(np.all(model.ss(xs[i : i + 1]) == first) for i in range(1, len(xs)))
    except ValueError:  # a user's statistic that holds arrays has no plain equality
        return False


def require_criterion(criterion: object) -> None:
    if isinstance(criterion, type) or not callable(getattr(criterion, "penalty", None)):
        raise ParameterError(
            "criterion must be Bic(), Mml(), Evidence(), Penalty(nats) or an object of your own "
            f"with a method penalty(*, dof, n, cut), not {show(criterion)}"
        )


def kind_of_cost(criterion: Criterion) -> int:
    """``COST``, ``MESSAGE`` or ``EVIDENCE``: what a part costs under this criterion."""
    require_criterion(criterion)
    if isinstance(criterion, Evidence):
        return EVIDENCE
    return MESSAGE if isinstance(criterion, Mml) else COST


def objective_of(
    model: Estimable[X, Theta, S], criterion: Criterion | None
) -> Objective[X, Theta, S]:
    """None is ``Evidence()`` for a model that has it, and ``Bic()`` for any other."""
    if criterion is None:
        criterion = Evidence() if isinstance(model, Bayesian) else Bic()
    objective = Objective(model, kind_of_cost(criterion), criterion)
    if objective.what == EVIDENCE:  # a model that lacks it fails now, whichever path it would take
        bayesian(model)
    if objective.what == MESSAGE:
        require_codable(model)
    return objective


Nats = TypeVar("Nats", float, Floats)

ROUNDING = 2e-14
"""Costs that differ by less than this share of their size are equal. It is about 100 roundings.
More would hide real gains in costs that are large because the counts are."""
FINEST = 1e-9
"""So are costs that differ by less than this many nats."""


def tolerance(cost: Nats) -> Nats:
    """How far above this cost another may be, and still be equal to it."""
    return FINEST + ROUNDING * abs(cost)


def first_least(costs: Floats) -> int:
    """The first position of the least cost."""
    least = float(costs.min())
    return int((costs <= least + tolerance(least)).argmax())
