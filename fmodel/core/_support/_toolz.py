"""Precise signatures for the functions of toolz that we use; toolz ships none."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

__all__ = [
    "accumulate",
    "drop",
    "frequencies",
    "groupby",
    "merge_with",
    "unique",
    "valfilter",
    "valmap",
]

if TYPE_CHECKING:
    A = TypeVar("A")
    B = TypeVar("B")
    K = TypeVar("K", bound=Hashable)

    def accumulate(binop: Callable[[B, A], B], seq: Iterable[A], initial: B) -> Iterator[B]: ...
    def drop(n: int, seq: Iterable[A]) -> Iterator[A]: ...
    def frequencies(seq: Iterable[K]) -> dict[K, int]: ...
    def groupby(key: Callable[[A], K], seq: Iterable[A]) -> dict[K, list[A]]: ...
    def merge_with(func: Callable[[list[A]], B], *dicts: Mapping[K, A]) -> dict[K, B]: ...
    def unique(seq: Iterable[K]) -> Iterator[K]: ...
    def valfilter(predicate: Callable[[A], object], d: Mapping[K, A]) -> dict[K, A]: ...
    def valmap(func: Callable[[A], B], d: Mapping[K, A]) -> dict[K, B]: ...
else:
    from toolz import accumulate, drop, frequencies, groupby, merge_with, unique, valfilter, valmap
