"""The base of the combinators whose theta and statistic are tuples, with an entry for each part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from fmodel.core import DataError, ParameterError, S, Theta, X_contra, show
from fmodel.models.combinators._combinator import Combinator, Part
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
    def _families(self) -> tuple[Part, ...]:
        return self._parts

    def _with_families(self, parts: Sequence[Part]) -> Self:
        return replace(self, _parts=tuple(parts))

    def _split(self, whole: object) -> Sequence[Any]:
        if not isinstance(whole, tuple | list) or len(whole) != len(self._parts):
            raise DataError(f"{self} needs a tuple with one entry for each part, not {show(whole)}")
        return whole

    def _joined(self, entries: Sequence[object]) -> Any:
        return tuple(entries)
