"""The one rule for ties: among costs that differ by no more than rounding, the first wins."""

from fmodel.core import Floats

ROUNDING = 1e-12
"""Costs that differ by less than this share of their size are equal."""
FINEST = 1e-9
"""So are costs that differ by less than this many nats."""


def tolerance(cost: float) -> float:
    """How far above this cost another may be, and still be equal to it."""
    return FINEST + ROUNDING * abs(cost)


def first_least(costs: Floats) -> int:
    """The first position of the least cost."""
    least = float(costs.min())
    return int((costs <= least + tolerance(least)).argmax())
