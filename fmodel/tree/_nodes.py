"""The nodes of a tree."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeAlias

from fmodel._table import Condition, IsMissing
from fmodel.core import S, Theta


@dataclass(frozen=True)
class Leaf(Generic[Theta, S]):
    """The estimate from the ``n`` rows that reached a leaf, and their exact statistic."""

    depth: int
    n: float
    """The rows, or their total weight. A whole number is an ``int``."""
    theta: Theta
    ss: S
    _alike: bool = field(default=False, repr=False, compare=False)
    """Whether its targets were all the same."""


@dataclass(frozen=True)
class Branch:
    """Rows go on to ``tree.nodes[yes]`` if the condition holds, and else to ``tree.nodes[no]``."""

    depth: int
    n: float
    condition: Condition
    yes: int
    no: int
    gaps: float
    """How many of the ``n`` rows had a missing value in the condition's column."""
    gain: float = field(compare=False)
    """The nats by which its two sides, as leaves, cost less than it does."""

    @cached_property
    def labels(self) -> tuple[str, str]:
        """The ways to ``yes`` and ``no``, in words. They name missing values if there were some."""
        yes, no = (
            str(way if self.gaps or isinstance(way, IsMissing) else replace(way, or_missing=False))
            for way in (self.condition, ~self.condition)
        )
        return yes, no


Node: TypeAlias = Branch | Leaf[Theta, S]
