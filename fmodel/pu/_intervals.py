"""Confidence bounds on a function of two shares: p, of the positives, and u, of the unlabeled.

Each share has Clopper and Pearson's two beta distributions, one for lower bounds and one for upper.
A bound on the function is a quantile of its values, with each share drawn from the distribution
that is the less favourable.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fmodel.core import Bools, Floats


@dataclass(frozen=True)
class Share:
    hits: int
    size: int

    @staticmethod
    def of(flags: Bools) -> "Share":
        return Share(int(flags.sum()), len(flags))

    @property
    def value(self) -> float:
        return self.hits / self.size

    def plausible(self, points: int, *, high: bool) -> Floats:
        """Equally likely values of the share, for an upper bound or for a lower one."""
        from scipy.special import betaincinv

        a, b = self.hits + high, self.size - self.hits + (not high)
        if min(a, b) == 0:
            return np.full(points, float(high))
        return np.asarray(betaincinv(a, b, (np.arange(points) + 0.5) / points))


def bound(
    f: Callable[[Floats, Floats], Floats], p: Share, u: Share, quantile: float, points: int = 400
) -> float:
    """A bound, within [0, 1], on an ``f(p, u)`` that rises with p and falls with u."""
    high = quantile > 0.5
    with np.errstate(divide="ignore", invalid="ignore"):
        values = f(p.plausible(points, high=high)[:, None], u.plausible(points, high=not high))
    return float(np.quantile(np.nan_to_num(values, nan=high).clip(0, 1), quantile))
