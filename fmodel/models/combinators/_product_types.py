"""``product`` and ``both``. Python cannot map over types, so each size has its own signature."""

from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar, overload

from numpy.typing import NDArray

from fmodel.core import Family, Part, Row, S, Theta, X_contra
from fmodel.models.combinators._product import AnyRow, Both, Product
from fmodel.models.combinators._transformed import Item

X1 = TypeVar("X1")
X2 = TypeVar("X2")
X3 = TypeVar("X3")
X4 = TypeVar("X4")
X5 = TypeVar("X5")
X6 = TypeVar("X6")
X7 = TypeVar("X7")
X8 = TypeVar("X8")
T1 = TypeVar("T1")
T2 = TypeVar("T2")
T3 = TypeVar("T3")
T4 = TypeVar("T4")
T5 = TypeVar("T5")
T6 = TypeVar("T6")
T7 = TypeVar("T7")
T8 = TypeVar("T8")
S1 = TypeVar("S1")
S2 = TypeVar("S2")
S3 = TypeVar("S3")
S4 = TypeVar("S4")
S5 = TypeVar("S5")
S6 = TypeVar("S6")
S7 = TypeVar("S7")
S8 = TypeVar("S8")
Unsized: TypeAlias = Row | list[Any] | NDArray[Any]
"""The rows whose length no type can tell."""


class OfCell(Family[X_contra, Theta, S], Protocol[X_contra, Theta, S]):
    """A family that is known to read one cell, so that the length of a product's row is known."""

    width: ClassVar[None]


@overload
def product(a: OfCell[X1, T1, S1], /) -> Product[tuple[T1], tuple[S1], tuple[object] | Unsized]: ...  # type: ignore[overload-overlap]
@overload
def product(  # type: ignore[overload-overlap]
    a: OfCell[X1, T1, S1], b: OfCell[X2, T2, S2], /
) -> Product[tuple[T1, T2], tuple[S1, S2], tuple[object, object] | Unsized]: ...
@overload
def product(  # type: ignore[overload-overlap]
    a: OfCell[X1, T1, S1], b: OfCell[X2, T2, S2], c: OfCell[X3, T3, S3], /
) -> Product[tuple[T1, T2, T3], tuple[S1, S2, S3], tuple[object, object, object] | Unsized]: ...
@overload
def product(  # type: ignore[overload-overlap]
    a: OfCell[X1, T1, S1], b: OfCell[X2, T2, S2], c: OfCell[X3, T3, S3], d: OfCell[X4, T4, S4], /
) -> Product[
    tuple[T1, T2, T3, T4], tuple[S1, S2, S3, S4], tuple[object, object, object, object] | Unsized
]: ...
@overload
def product(a: Family[X1, T1, S1], /) -> Product[tuple[T1], tuple[S1], AnyRow]: ...
@overload
def product(
    a: Family[X1, T1, S1], b: Family[X2, T2, S2], /
) -> Product[tuple[T1, T2], tuple[S1, S2], AnyRow]: ...
@overload
def product(
    a: Family[X1, T1, S1], b: Family[X2, T2, S2], c: Family[X3, T3, S3], /
) -> Product[tuple[T1, T2, T3], tuple[S1, S2, S3], AnyRow]: ...
@overload
def product(
    a: Family[X1, T1, S1], b: Family[X2, T2, S2], c: Family[X3, T3, S3], d: Family[X4, T4, S4], /
) -> Product[tuple[T1, T2, T3, T4], tuple[S1, S2, S3, S4], AnyRow]: ...
@overload
def product(
    a: Family[X1, T1, S1],
    b: Family[X2, T2, S2],
    c: Family[X3, T3, S3],
    d: Family[X4, T4, S4],
    e: Family[X5, T5, S5],
    /,
) -> Product[tuple[T1, T2, T3, T4, T5], tuple[S1, S2, S3, S4, S5], AnyRow]: ...
@overload
def product(
    a: Family[X1, T1, S1],
    b: Family[X2, T2, S2],
    c: Family[X3, T3, S3],
    d: Family[X4, T4, S4],
    e: Family[X5, T5, S5],
    f: Family[X6, T6, S6],
    /,
) -> Product[tuple[T1, T2, T3, T4, T5, T6], tuple[S1, S2, S3, S4, S5, S6], AnyRow]: ...
@overload
def product(
    a: Family[X1, T1, S1],
    b: Family[X2, T2, S2],
    c: Family[X3, T3, S3],
    d: Family[X4, T4, S4],
    e: Family[X5, T5, S5],
    f: Family[X6, T6, S6],
    g: Family[X7, T7, S7],
    /,
) -> Product[tuple[T1, T2, T3, T4, T5, T6, T7], tuple[S1, S2, S3, S4, S5, S6, S7], AnyRow]: ...
@overload
def product(
    a: Family[X1, T1, S1],
    b: Family[X2, T2, S2],
    c: Family[X3, T3, S3],
    d: Family[X4, T4, S4],
    e: Family[X5, T5, S5],
    f: Family[X6, T6, S6],
    g: Family[X7, T7, S7],
    h: Family[X8, T8, S8],
    /,
) -> Product[
    tuple[T1, T2, T3, T4, T5, T6, T7, T8], tuple[S1, S2, S3, S4, S5, S6, S7, S8], AnyRow
]: ...
@overload
def product(*parts: Part) -> Product[tuple[object, ...], tuple[object, ...], AnyRow]: ...
def product(*parts: Part) -> object:
    """Independent parts, each of which takes its next column, or columns, of the row.

    Theta and the statistic are tuples, typed for up to eight parts; nest products for more.

    >>> from fmodel.models import Bernoulli, Poisson, missing
    >>> model = product(Poisson(), missing(Bernoulli()))
    >>> model.mle(model.ss([(2, True), (4, None), (0, False)]))
    (2.0, 0.5)
    """
    return Product(parts)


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
