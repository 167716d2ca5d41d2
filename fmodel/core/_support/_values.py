"""What it takes for arrays and mappings to be values: read-only, comparable and hashable."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

K = TypeVar("K")
V_co = TypeVar("V_co", covariant=True)
Scalar = TypeVar("Scalar", bound=np.generic)


def read_only(values: ArrayLike, dtype: type[Scalar]) -> NDArray[Scalar]:
    """A copy that nobody can change."""
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array


def _comparable(value: object) -> Hashable:
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "O":
        return value.shape, tuple(value.flat)
    return value.shape, (value + 0.0 if value.dtype.kind == "f" else value).tobytes()  # -0.0 is 0


@dataclass(frozen=True, eq=False)
class ArrayValue:
    """Base of a ``@dataclass(frozen=True, eq=False)`` that has array fields.

    It compares and hashes by content, and its arrays are still read-only after pickling.
    """

    def _key(self) -> tuple[Hashable, ...]:
        return tuple(_comparable(getattr(self, f.name)) for f in fields(self) if f.compare)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __setstate__(self, state: dict[str, object]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self.__dict__.update(state)


class FrozenMap(Mapping[K, V_co]):
    """A mapping that hashes and pickles, which ``MappingProxyType`` does not."""

    def __init__(self, items: Mapping[K, V_co] | Iterable[tuple[K, V_co]] = ()) -> None:
        self._items = dict(items)
        self._recent: dict[K, V_co] = {}

    def updated(self, changes: Mapping[K, V_co]) -> "FrozenMap[K, V_co]":
        """With new values for some of its keys. The rest are copied only now and then."""
        other: FrozenMap[K, V_co] = FrozenMap()
        other._items, other._recent = self._items, {**self._recent, **changes}
        if len(other._recent) ** 2 > len(self._items):
            other._items, other._recent = self._items | other._recent, {}
        return other

    def __getitem__(self, key: K) -> V_co:
        return self._recent[key] if key in self._recent else self._items[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.generic]:
        """The values. Without this, NumPy would take the mapping for a sequence of its keys."""
        return np.array(list(self.values()), dtype=dtype)

    def __repr__(self) -> str:
        return repr(self._items | self._recent)
