"""Independent parts that each see the whole item: ``lpr(x) = lpr_1(x) + lpr_2(x) + ...``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Generic, final, overload

import numpy as np

from fmodel.core import (
    Batch,
    Bools,
    Description,
    Family,
    Share,
    X_contra,
    columns_of,
    describe,
    width_of,
)
from fmodel.models.combinators._bases import Tupled
from fmodel.models.combinators._on import Item
from fmodel.models.combinators._product import Ss, Thetas
from fmodel.models.combinators._product_types import (
    S1,
    S2,
    S3,
    S4,
    S5,
    S6,
    S7,
    S8,
    T1,
    T2,
    T3,
    T4,
    T5,
    T6,
    T7,
    T8,
)


@final
@dataclass(frozen=True, repr=False)
class Both(Tupled[X_contra, Thetas, Ss], Generic[X_contra, Thetas, Ss]):
    """What ``both`` returns. Its theta and its statistic are tuples, with one entry per part."""

    @property
    def width(self) -> int | None:
        return next(filter(None, map(width_of, self._parts)), None)

    @property
    def description(self) -> Description[Thetas]:
        names = list(map(columns_of, self._parts))
        columns = tuple(dict.fromkeys(chain(*names))) if all(names) else ()
        return replace(super().description, columns=columns, gaps=self._gaps)

    def share_out(self, items: Batch[X_contra], /) -> Sequence[Share]:
        return [Share(items)] * len(self._parts)

    def _gaps(self, xs: Batch[X_contra]) -> Bools:
        absent: Bools = np.any(self._map(lambda f, own: describe(f).gaps(own.items), xs), axis=0)
        return absent


@overload
def both(a: Family[Item, T1, S1], /) -> Both[Item, tuple[T1], tuple[S1]]: ...
@overload
def both(
    a: Family[Item, T1, S1], b: Family[Item, T2, S2], /
) -> Both[Item, tuple[T1, T2], tuple[S1, S2]]: ...
@overload
def both(
    a: Family[Item, T1, S1], b: Family[Item, T2, S2], c: Family[Item, T3, S3], /
) -> Both[Item, tuple[T1, T2, T3], tuple[S1, S2, S3]]: ...
@overload
def both(
    a: Family[Item, T1, S1],
    b: Family[Item, T2, S2],
    c: Family[Item, T3, S3],
    d: Family[Item, T4, S4],
    /,
) -> Both[Item, tuple[T1, T2, T3, T4], tuple[S1, S2, S3, S4]]: ...
@overload
def both(
    a: Family[Item, T1, S1],
    b: Family[Item, T2, S2],
    c: Family[Item, T3, S3],
    d: Family[Item, T4, S4],
    e: Family[Item, T5, S5],
    /,
) -> Both[Item, tuple[T1, T2, T3, T4, T5], tuple[S1, S2, S3, S4, S5]]: ...
@overload
def both(
    a: Family[Item, T1, S1],
    b: Family[Item, T2, S2],
    c: Family[Item, T3, S3],
    d: Family[Item, T4, S4],
    e: Family[Item, T5, S5],
    f: Family[Item, T6, S6],
    /,
) -> Both[Item, tuple[T1, T2, T3, T4, T5, T6], tuple[S1, S2, S3, S4, S5, S6]]: ...
@overload
def both(
    a: Family[Item, T1, S1],
    b: Family[Item, T2, S2],
    c: Family[Item, T3, S3],
    d: Family[Item, T4, S4],
    e: Family[Item, T5, S5],
    f: Family[Item, T6, S6],
    g: Family[Item, T7, S7],
    /,
) -> Both[Item, tuple[T1, T2, T3, T4, T5, T6, T7], tuple[S1, S2, S3, S4, S5, S6, S7]]: ...
@overload
def both(
    a: Family[Item, T1, S1],
    b: Family[Item, T2, S2],
    c: Family[Item, T3, S3],
    d: Family[Item, T4, S4],
    e: Family[Item, T5, S5],
    f: Family[Item, T6, S6],
    g: Family[Item, T7, S7],
    h: Family[Item, T8, S8],
    /,
) -> Both[Item, tuple[T1, T2, T3, T4, T5, T6, T7, T8], tuple[S1, S2, S3, S4, S5, S6, S7, S8]]: ...
@overload
def both(
    a: Family[Item, Any, Any],
    b: Family[Item, Any, Any],
    c: Family[Item, Any, Any],
    d: Family[Item, Any, Any],
    e: Family[Item, Any, Any],
    f: Family[Item, Any, Any],
    g: Family[Item, Any, Any],
    h: Family[Item, Any, Any],
    i: Family[Item, Any, Any],
    /,
    *more: Family[Item, Any, Any],
) -> Both[Item, tuple[object, ...], tuple[object, ...]]: ...
def both(*families: Family[Item, Any, Any]) -> object:
    """Independent parts, each of which sees the whole item. With ``on``, it models a record.

    Theta and the statistic are tuples, typed for up to eight parts.

    >>> from fmodel.models import Bernoulli, Poisson, on
    >>> words = both(on(len, Poisson()), on(str.istitle, Bernoulli()))
    >>> words.mle(words.ss(["To", "be", "or", "not"]))
    (2.25, 0.25)
    """
    return Both(families)
