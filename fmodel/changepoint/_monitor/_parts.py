"""A model as its independent parts: a product's columns, the labels of ``given``, or itself."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from fmodel._engine import UNFIT
from fmodel.core import Batch, DataError, Merging, S, Share, Theta, X, composite

Model: TypeAlias = Merging[Any, Any, Any]
"""Python cannot map over a tuple of types, so those of a part's items, theta and statistic go."""
Path: TypeAlias = tuple[Callable[[Any], object], ...]
_ENOUGH = 100
"""Items for each parameter. A part that cannot be fitted to so many would never raise an alarm."""


class Fit(NamedTuple):
    """One part's share of some items."""

    s: object
    size: float
    cost: float
    """``-ll`` at the mle, or ``-inf`` if these items have no spread or fix no theta."""


@dataclass(frozen=True, eq=False)
class Part:
    model: Model
    path: Path = ()
    """The steps from the whole model's statistic to its own."""

    @cached_property
    def is_counted(self) -> bool:
        """Whether its statistic tells how many items it holds, as the library's own do."""
        return getattr(self.model.ss([]), "n", None) == 0

    def pick(self, s: object) -> object:
        for step in self.path:
            s = step(s)
        return s

    def fit(self, s: object, size: int, cost: float | None = None) -> Fit:
        """Its share of the whole model's statistic of so many items. The cost may be known."""
        s = self.pick(s)
        own = getattr(s, "n", size) if self.path and self.is_counted else size
        return Fit(s, own, (self._cost(s, s) if own else 0.0) if cost is None else cost)

    def gain(self, whole: Fit, before: Fit, after: Fit) -> float:
        """A side with no finite cost keeps the theta of the whole, so only the other side gains."""
        if whole.cost == -math.inf:
            return 0.0
        a = before.cost if math.isfinite(before.cost) else self._cost(before.s, whole.s)
        b = after.cost if math.isfinite(after.cost) else self._cost(after.s, whole.s)
        return whole.cost - a - b if math.isfinite(a + b) else 0.0

    def check(self, whole: Fit) -> None:
        """Bring to light why a long regime has no finite cost."""
        long = whole.cost == -math.inf and whole.size >= _ENOUGH * self.model.dof
        if long and math.isnan(self.model.ll(whole.s, self.model.mle(whole.s))):
            raise DataError(
                f"the model's likelihood of the last {whole.size:,.0f} items is NaN; "
                "write 0 * log(0) with fmodel.models.xlogy, and pass only finite items"
            )

    def _cost(self, s: object, fitted_to: object) -> float:
        try:
            ll = float(self.model.ll(s, self.model.mle(fitted_to)))
        except UNFIT:
            return -math.inf
        return -math.inf if math.isnan(ll) else -ll


def parts_in(model: Model, path: Path = ()) -> Iterator[Part]:
    if (whole := composite(model)) is None:
        yield Part(model, path)
        return
    for j, family in enumerate(whole.parts):
        yield from parts_in(family, (*path, whole.split_ss, itemgetter(j)))


def shares_in(model: Model, xs: Batch[object]) -> list[Share]:
    """What each part sees of a batch."""
    if (whole := composite(model)) is None:
        return [Share(xs)]
    found = []
    for family, outer in zip(whole.parts, whole.shares(xs), strict=True):
        for own in outer.read_by(partial(shares_in, family)):
            where = own.positions if outer.positions is None else outer.positions[own.where]
            found.append(Share(own.items, where, own.column or outer.column))
    return found


def estimate(model: Merging[X, Theta, S], side: S, both: S) -> Theta | None:
    """The mle of one side. A part that has none there takes that of both sides, or else None."""
    with suppress(*UNFIT):
        return model.mle(side)
    if (whole := composite(model)) is not None:
        thetas = map(estimate, whole.parts, whole.split_ss(side), whole.split_ss(both))
        theta: Theta = whole.join_theta(list(thetas))
        return theta
    with suppress(*UNFIT):
        return model.mle(both)
    return None
