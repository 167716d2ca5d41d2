"""``product`` and ``both``. Python cannot map over types, so each size has its own signature."""

from typing import Any, ClassVar, Never, Protocol, TypeAlias, TypeVar, overload

from numpy.typing import NDArray

from fmodel.core import Family, Part, Row, S, Theta
from fmodel.models.combinators._on import Item
from fmodel.models.combinators._product import AnyRow, Both, Product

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
Of: TypeAlias = Family[Never, Theta, S]
"""A family of any items."""


class OfCell(Family[Never, Theta, S], Protocol[Theta, S]):
    """A family that is known to read one cell, so that the length of a product's row is known."""

    width: ClassVar[None]


@overload
def product(a: OfCell[T1, S1], /) -> Product[tuple[T1], tuple[S1], tuple[object] | Unsized]: ...  # type: ignore[overload-overlap]
@overload
def product(  # type: ignore[overload-overlap]
    a: OfCell[T1, S1], b: OfCell[T2, S2], /
) -> Product[tuple[T1, T2], tuple[S1, S2], tuple[object, object] | Unsized]: ...
@overload
def product(  # type: ignore[overload-overlap]
    a: OfCell[T1, S1], b: OfCell[T2, S2], c: OfCell[T3, S3], /
) -> Product[tuple[T1, T2, T3], tuple[S1, S2, S3], tuple[object, object, object] | Unsized]: ...
@overload
def product(  # type: ignore[overload-overlap]
    a: OfCell[T1, S1], b: OfCell[T2, S2], c: OfCell[T3, S3], d: OfCell[T4, S4], /
) -> Product[
    tuple[T1, T2, T3, T4], tuple[S1, S2, S3, S4], tuple[object, object, object, object] | Unsized
]: ...
@overload
def product(a: Of[T1, S1], /) -> Product[tuple[T1], tuple[S1], AnyRow]: ...
@overload
def product(a: Of[T1, S1], b: Of[T2, S2], /) -> Product[tuple[T1, T2], tuple[S1, S2], AnyRow]: ...
@overload
def product(
    a: Of[T1, S1], b: Of[T2, S2], c: Of[T3, S3], /
) -> Product[tuple[T1, T2, T3], tuple[S1, S2, S3], AnyRow]: ...
@overload
def product(
    a: Of[T1, S1], b: Of[T2, S2], c: Of[T3, S3], d: Of[T4, S4], /
) -> Product[tuple[T1, T2, T3, T4], tuple[S1, S2, S3, S4], AnyRow]: ...
@overload
def product(
    a: Of[T1, S1],
    b: Of[T2, S2],
    c: Of[T3, S3],
    d: Of[T4, S4],
    e: Of[T5, S5],
    /,
) -> Product[tuple[T1, T2, T3, T4, T5], tuple[S1, S2, S3, S4, S5], AnyRow]: ...
@overload
def product(
    a: Of[T1, S1],
    b: Of[T2, S2],
    c: Of[T3, S3],
    d: Of[T4, S4],
    e: Of[T5, S5],
    f: Of[T6, S6],
    /,
) -> Product[tuple[T1, T2, T3, T4, T5, T6], tuple[S1, S2, S3, S4, S5, S6], AnyRow]: ...
@overload
def product(
    a: Of[T1, S1],
    b: Of[T2, S2],
    c: Of[T3, S3],
    d: Of[T4, S4],
    e: Of[T5, S5],
    f: Of[T6, S6],
    g: Of[T7, S7],
    /,
) -> Product[tuple[T1, T2, T3, T4, T5, T6, T7], tuple[S1, S2, S3, S4, S5, S6, S7], AnyRow]: ...
@overload
def product(
    a: Of[T1, S1],
    b: Of[T2, S2],
    c: Of[T3, S3],
    d: Of[T4, S4],
    e: Of[T5, S5],
    f: Of[T6, S6],
    g: Of[T7, S7],
    h: Of[T8, S8],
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
