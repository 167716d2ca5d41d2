"""Criteria, which say when one more segment, leaf or component is worth having.

A learner minimises the costs of the parts, plus the criterion's penalty for each part after the
first. A part costs ``-ll`` at its mle, except under ``Mml()`` and ``Evidence()``.
"""

import math
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from fmodel.core._support import non_negative


@runtime_checkable
class Criterion(Protocol):
    """The price of one more part. Any class with this one method is a criterion.

    >>> class Aic:
    ...     def penalty(self, *, dof: int, n: int, cut: float) -> float:
    ...         return dof + 1
    >>> isinstance(Aic(), Criterion)
    True
    """

    def penalty(self, *, dof: int, n: int, cut: float) -> float:
        """The nats for one more part of ``dof`` parameters, among ``n`` items.

        ``cut`` is the cost of stating the new part's change point, split or weight.
        """
        ...


@dataclass(frozen=True)
class Bic:
    """Each part after the first costs ``dof/2 * ln n`` nats, plus the cost of stating the cut."""

    def penalty(self, *, dof: int, n: int, cut: float) -> float:
        return dof / 2 * math.log(n) + cut


@dataclass(frozen=True)
class Mml:
    """A part costs its ``message_length``, which already pays for its parameters."""

    def penalty(self, *, dof: int, n: int, cut: float) -> float:
        return cut


@dataclass(frozen=True)
class Evidence:
    """A part costs ``-log_evidence``, in which its parameters are integrated out."""

    def penalty(self, *, dof: int, n: int, cut: float) -> float:
        return cut


@dataclass(frozen=True)
class Penalty:
    """Each part after the first costs this many nats."""

    nats: float

    def __post_init__(self) -> None:
        non_negative("a Penalty's nats", self.nats)

    def penalty(self, *, dof: int, n: int, cut: float) -> float:
        return float(self.nats)
