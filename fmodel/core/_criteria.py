"""When one more segment, leaf or component is worth having."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from fmodel.core._errors import ParameterError, show
from fmodel.core._support import non_negative


@dataclass(frozen=True)
class Bic:
    """Each part after the first costs ``dof/2 * ln n`` nats, plus the cost of stating the cut."""


@dataclass(frozen=True)
class Mml:
    """The shortest two-part message wins. The model must state a ``message_length``."""


@dataclass(frozen=True)
class Penalty:
    """Each part after the first costs this many nats."""

    nats: float

    def __post_init__(self) -> None:
        non_negative("a Penalty's nats", self.nats)


Criterion: TypeAlias = Bic | Mml | Penalty


def require_criterion(criterion: Criterion) -> None:
    if not isinstance(criterion, Criterion):
        raise ParameterError(
            f"criterion must be Bic(), Mml() or Penalty(nats), not {show(criterion)}"
        )


def least_size(criterion: Criterion, dof: int) -> int:
    """The default ``min_size`` of a segment or a leaf.

    With barely an item a parameter, a fitted spread can shrink to nothing by chance. A criterion
    that is meant to tell structure from noise must not be offered such parts.
    """
    return max(1, dof if isinstance(criterion, Penalty) else min(2 * dof - 1, dof + 2))


def part_penalty(criterion: Criterion, *, dof: int, n: int, cut: float) -> float:
    """The nats charged for one more part, where stating the cut takes ``cut`` nats.

    Under ``Mml`` the parameters are paid for in each part's message length, so only the cut is.
    """
    require_criterion(criterion)
    if isinstance(criterion, Penalty):
        return float(criterion.nats)
    return cut if isinstance(criterion, Mml) else dof / 2 * math.log(n) + cut
