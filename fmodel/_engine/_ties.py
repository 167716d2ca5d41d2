"""The one rule for ties: among costs that differ by no more than rounding, the first wins."""

from typing import TypeVar

from fmodel.core import Floats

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
