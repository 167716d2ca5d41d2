"""The nodes of a tree. They refer to each other by position, so no depth needs recursion."""

from dataclasses import dataclass, field, replace
from typing import Generic, TypeAlias

from fmodel._table import Condition, IsMissing
from fmodel.core import S, Theta


@dataclass(frozen=True)
class Leaf(Generic[Theta, S]):
    """The estimate from the ``n`` rows that reached a leaf, and their exact statistic."""

    depth: int
    n: int
    theta: Theta
    ss: S


@dataclass(frozen=True)
class Branch:
    """Rows go on to ``tree.nodes[yes]`` if the condition holds, and else to ``tree.nodes[no]``."""

    depth: int
    n: int
    condition: Condition
    yes: int
    no: int
    gaps: int
    """How many of the ``n`` rows had an empty cell in the condition's column."""
    gain: float = field(compare=False)
    """The nats by which its two sides, as leaves, cost less than it does."""

    @property
    def labels(self) -> tuple[str, str]:
        """The ways to ``yes`` and to ``no``, in words. Gaps are named only if there were some."""
        yes, no = (
            str(way if self.gaps or isinstance(way, IsMissing) else replace(way, or_missing=False))
            for way in (self.condition, ~self.condition)
        )
        return yes, no


Node: TypeAlias = Branch | Leaf[Theta, S]
