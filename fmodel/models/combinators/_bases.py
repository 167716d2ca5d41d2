"""What combinators share: the bases for a tuple of parts and for one, and ways to make a share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from fmodel.core import (
    Batch,
    Bools,
    Description,
    Family,
    ParameterError,
    Part,
    S,
    Share,
    Theta,
    X,
    X_contra,
    describe,
    show,
)
from fmodel.core._batches import Items, apply_each, each, take, widened
from fmodel.models.combinators._combinator import Combinator
from fmodel.models.families import require_family


@dataclass(frozen=True, repr=False)
class Tupled(Combinator[X_contra, Theta, S]):
    _parts: tuple[Part, ...]

    def __post_init__(self) -> None:
        if not self._parts:
            raise ParameterError(f"{self._name} needs at least one part")
        for part in self._parts:
            require_family(part, self._name)

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(map(repr, self._parts))})"

    @property
    def _name(self) -> str:
        return type(self).__name__.lower()

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._parts

    def with_parts(self, parts: Sequence[Part], /) -> Self:
        return replace(self, _parts=tuple(parts))


Y = TypeVar("Y")


@dataclass(frozen=True)
class Wrapper(Combinator[X_contra, Theta, S], Generic[X_contra, Y, Theta, S]):
    family: Family[Y, Theta, S]

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.family,)

    @property
    def description(self) -> Description[Theta]:
        return describe(self.family)

    def with_parts(self, parts: Sequence[Part], /) -> Self:
        return replace(self, family=parts[0])

    def split_ss(self, whole: object, /) -> Sequence[Any]:
        return (whole,)

    def join_ss(self, entries: Sequence[object], /) -> Any:
        return entries[0]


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


def share_of(items: Items[X], kept: Bools, column: str | None = None) -> Share:
    if kept.all():
        return Share(items, None, column)
    positions = np.flatnonzero(kept)
    return Share(take(items, positions), positions, column)
