"""The base of the combinators whose theta and statistic are tuples, with an entry for each part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from fmodel.core import (
    ParameterError,
    Part,
    S,
    Theta,
    X_contra,
)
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
