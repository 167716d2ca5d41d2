"""The functions of toolz that the library and its manual use, with the types that toolz lacks.

Each is toolz's own. Imported from here, it passes ``mypy --strict``.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

if TYPE_CHECKING:
    A = TypeVar("A")
    B = TypeVar("B")
    C = TypeVar("C")
    D = TypeVar("D")
    E = TypeVar("E")
    K = TypeVar("K", bound=Hashable)

    def accumulate(binop: Callable[[B, A], B], seq: Iterable[A], initial: B) -> Iterator[B]: ...
    def compose_left(f: Callable[[A], B], g: Callable[[B], C], /) -> Callable[[A], C]: ...
    def drop(n: int, seq: Iterable[A]) -> Iterator[A]: ...
    def frequencies(seq: Iterable[K]) -> dict[K, int]: ...
    def groupby(key: Callable[[A], K], seq: Iterable[A]) -> dict[K, list[A]]: ...
    def juxt(f: Callable[[A], B], g: Callable[[A], C], /) -> Callable[[A], tuple[B, C]]: ...
    def merge_with(func: Callable[[list[A]], B], *dicts: Mapping[K, A]) -> dict[K, B]: ...
    def partition_all(n: int, seq: Iterable[A]) -> Iterator[tuple[A, ...]]: ...
    def reduceby(
        key: Callable[[A], K], binop: Callable[[B, A], B], seq: Iterable[A], init: B
    ) -> dict[K, B]: ...
    def take(n: int, seq: Iterable[A]) -> Iterator[A]: ...
    def unique(seq: Iterable[K]) -> Iterator[K]: ...
    def valfilter(predicate: Callable[[A], object], d: Mapping[K, A]) -> dict[K, A]: ...
    def valmap(func: Callable[[A], B], d: Mapping[K, A]) -> dict[K, B]: ...
    @overload
    def pipe(data: A, f: Callable[[A], B], g: Callable[[B], C], /) -> C: ...
    @overload
    def pipe(data: A, f: Callable[[A], B], g: Callable[[B], C], h: Callable[[C], D], /) -> D: ...
    @overload
    def pipe(
        data: A,
        f: Callable[[A], B],
        g: Callable[[B], C],
        h: Callable[[C], D],
        i: Callable[[D], E],
        /,
    ) -> E: ...
    def pipe(data: object, /, *functions: Callable[[Any], object]) -> object: ...

else:
    from toolz import (
        accumulate as accumulate,
        compose_left as compose_left,
        drop as drop,
        frequencies as frequencies,
        groupby as groupby,
        juxt as juxt,
        merge_with as merge_with,
        partition_all as partition_all,
        pipe as pipe,
        reduceby as reduceby,
        take as take,
        unique as unique,
        valfilter as valfilter,
        valmap as valmap,
    )
