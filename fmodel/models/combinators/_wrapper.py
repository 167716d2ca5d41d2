"""The base of the combinators that have one part, and keep its theta and its statistic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

from fmodel.core import Batch, Bools, Family, S, Theta, X, X_contra, show
from fmodel.core._batches import apply_each, each, gaps, widened
from fmodel.models.combinators._combinator import Combinator, Part

Y = TypeVar("Y")


@dataclass(frozen=True)
class Wrapper(Combinator[X_contra, Theta, S], Generic[X_contra, Y, Theta, S]):
    family: Family[Y, Theta, S]

    @property
    def _families(self) -> tuple[Part, ...]:
        return (self.family,)

    @property
    def _wrapped(self) -> Part:
        return self.family

    def _with_families(self, parts: Sequence[Part]) -> Self:
        return replace(self, family=parts[0])

    def _split(self, whole: object) -> Sequence[Any]:
        return (whole,)

    def _joined(self, entries: Sequence[object]) -> Any:
        return entries[0]


def missing_for(family: Part, xs: Batch[object]) -> Bools:
    """Which items have a missing value where this family would read one."""
    own = getattr(family, "_missing", None)
    absent: Bools = gaps(xs) if own is None else own(xs)
    return absent


def mapped(function: Callable[[X], Y], xs: Batch[X], excused: Callable[[X], bool]) -> list[Any]:
    """A user's function of every item. An item on which it fails stays as it is, if excused.

    The function sees missing values too, since it may give them a meaning.
    """
    items, results = list(each(xs)), list[Any]()
    try:
        return apply_each(function, items)
    except Exception:
        if not any(map(excused, items)):
            raise
    for x in items:
        try:
            results.append(function(widened(x)))
        except Exception as error:
            if not excused(x):
                error.add_note(f"raised for the item {show(x)}")
                raise
            results.append(x)
    return results
