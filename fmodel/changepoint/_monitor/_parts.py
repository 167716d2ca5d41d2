"""A model as its independent parts, each of which judges a cut from its own items.

A part is a family that the combinators hold: a column of a product, or one label of ``given``. Any
other model is its own only part.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias, TypeVar

from fmodel._engine import UNFIT, float_form
from fmodel.core import Batch, DataError, Floats, ItemError, Share, composite

_ENOUGH = 100
"""Items for each parameter. A part that cannot be fitted to so many would never raise an alarm."""

Nats = TypeVar("Nats", float, Floats)
Path: TypeAlias = tuple[Callable[[Any], Any], ...]


class Fit(NamedTuple):
    """One part's share of some items."""

    s: Any
    size: float
    cost: float
    """``-ll`` at the mle, or ``-inf`` if these items have no spread or fix no theta."""


@dataclass(frozen=True, eq=False)
class Part:
    model: Any
    dof: int
    path: Path = ()
    """The steps from the whole model's statistic to its own."""

    @cached_property
    def is_counted(self) -> bool:
        """Whether its statistic tells how many items it holds, as the library's own do."""
        return getattr(self.model.ss([]), "n", None) == 0

    @cached_property
    def block_dofs(self) -> list[float]:
        """Its parameters, shared evenly among its blocks in a float form."""
        blocks = () if (form := float_form(self.model, [])) is None else form.blocks
        return [self.dof / len(blocks) for _ in blocks]

    def pick(self, s: Any) -> Any:
        for step in self.path:
            s = step(s)
        return s

    def fit(self, s: Any, size: int, cost: float | None = None) -> Fit:
        """Its share of the whole model's statistic of so many items. The cost may be known."""
        s = self.pick(s)
        own = s.n if self.path and self.is_counted else size
        return Fit(s, own, (self._cost(s, s) if own else 0.0) if cost is None else cost)

    def gain(self, whole: Fit, before: Fit, after: Fit) -> float:
        """A side with no finite cost keeps the theta of the whole, so only the other side gains."""
        if whole.cost == -math.inf:
            return 0.0
        a, b = before.cost, after.cost
        a = a if math.isfinite(a) else self._cost(before.s, whole.s)
        b = b if math.isfinite(b) else self._cost(after.s, whole.s)
        return whole.cost - a - b if math.isfinite(a + b) else 0.0

    def check(self, whole: Fit) -> None:
        """Bring to light why a long regime has no finite cost."""
        long = whole.cost == -math.inf and whole.size >= _ENOUGH * self.dof
        if long and math.isnan(self._ll(whole.s, whole.s)):
            raise DataError(
                f"the model's likelihood of the last {whole.size:,.0f} items is NaN; "
                "write 0 * log(0) with fmodel.models.xlogy, and pass only finite items"
            )

    def _cost(self, s: object, fitted_to: object) -> float:
        try:
            ll = self._ll(s, fitted_to)
        except UNFIT:
            return -math.inf
        return -math.inf if math.isnan(ll) else -ll

    def _ll(self, s: object, fitted_to: object) -> float:
        return float(self.model.ll(s, self.model.mle(fitted_to)))


def surprise(n: Nats, before: Nats, after: Nats) -> Nats:
    """What one more item adds to the cost of ``n``, beyond their mean.

    The first factor makes its chance under a fitted spread about what it is under a known one.
    """
    return (n - 1) / (n + 1) * (after - before - before / n)


def parts_in(model: Any, path: Path = ()) -> Iterator[Part]:
    """The parts, in the order of their blocks in a float form."""
    if not (inner := _families_of(model)):
        yield Part(model, model.dof, path)
    for j, family in enumerate(inner):
        yield from parts_in(family, (*path, model.split_ss, itemgetter(j)))


def shares_in(model: Any, xs: Batch[Any]) -> Iterator[Share]:
    """What each part sees of a batch."""
    if not (inner := _families_of(model)):
        yield Share(xs)
        return
    for family, outer in zip(inner, model.shares(xs), strict=True):
        try:
            for own in shares_in(family, outer.items):
                where = own.positions if outer.positions is None else outer.positions[own.where]
                yield Share(own.items, where, own.column or outer.column)
        except ItemError as error:
            raise outer.placed(error) from None


def estimate(model: Any, side: object, whole: object) -> Any:
    """The mle of one side. A part that has none there takes that of the whole, or else None."""
    with suppress(*UNFIT):
        return model.mle(side)
    if inner := _families_of(model):
        thetas = map(estimate, inner, model.split_ss(side), model.split_ss(whole))
        return model.join_theta(list(thetas))
    with suppress(*UNFIT):
        return model.mle(whole)
    return None


def _families_of(model: object) -> Sequence[Any]:
    return () if (whole := composite(model)) is None else whole.parts
