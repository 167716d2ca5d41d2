"""What mixtures and hidden Markov models share as results: the types of their data, and reports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Protocol, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import TypeAliasType

from fmodel.core import (
    Batch,
    Family,
    Fitted,
    Floats,
    ItemError,
    Names,
    ParameterError,
    Rows,
    S,
    Theta,
    X,
    X_contra,
    bound,
    prepared,
    show,
)
from fmodel.core._batches import Items
from fmodel.core._display import Lines, html_table, named_parameters, text_table
from fmodel.core._support import ArrayValue, read_only

Y_contra = TypeVar("Y_contra", contravariant=True)
Given = TypeVar("Given")
T = TypeVar("T")
Earlier = TypeVar("Earlier")
EarlierS = TypeVar("EarlierS")
"""The items and the statistic of a start, which need not have the types of the new ones."""

CHUNK = 2**15  # the items whose densities are worked out together, which keeps them in the cache


class Table(Protocol):
    """A data frame. Its cells have no static type, and are checked when a model reads them."""

    @property
    def columns(self) -> object: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[object]: ...


Data = TypeAliasType("Data", Table | Batch[X] | Batch[Mapping[str, object]], type_params=(X,))
"""Items of this type, or a table or records whose columns are found by name."""


class FamilyFor(Family[X_contra, Theta, S], Protocol[Y_contra, X_contra, Theta, S]):
    """Any ``Family``. Naming its items twice lets a fit to integers still read floats."""

    def ss(self, xs: Batch[Y_contra], /) -> S: ...  # type: ignore[override]


class Report(ABC):
    """A value that prints as a title, a table and some notes."""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _table(self) -> tuple[Sequence[str], Lines]: ...

    @abstractmethod
    def _notes(self) -> Iterable[str]: ...

    def __str__(self) -> str:
        return "\n".join([self._title(), text_table(*self._table()), *self._notes()])

    def _repr_html_(self) -> str:
        return html_table(*self._table(), caption=self._title(), notes=self._notes())


class EmResult(Report, ArrayValue):
    """The base of ``Mixture`` and ``Hmm``. What they cache is neither compared nor pickled."""

    converged: bool

    def _key(self) -> tuple[Hashable, ...]:
        return tuple(_hashable(getattr(self, own.name)) for own in fields(self) if own.compare)

    def __getstate__(self) -> dict[str, object]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def __repr__(self) -> str:
        unfinished = "" if self.converged else ", not converged"
        return f"<{type(self).__name__} of {self._title()}{unfinished}>"


def distributions(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Probabilities that sum to 1 along the last axis."""
    try:
        array = read_only(values, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape != shape or not (array >= 0).all():
        raise ParameterError(f"{name} must be probabilities of shape {shape}, not {show(values)}")
    for i, total in enumerate(np.atleast_1d(array.sum(axis=-1)).tolist()):
        if not abs(total - 1) <= 1e-6:
            which = f"row {i} of {name}" if array.ndim == 2 else name
            raise ParameterError(f"{which} must sum to 1, but it sums to {total:.7g}")
    return array


def as_fitted(family: Family[X, Theta, S]) -> Fitted[X, Theta, S]:
    """The family under the type that a result gives it, which lists the optional methods too."""
    return cast("Fitted[X, Theta, S]", family)


def items_of(
    data: Batch[object], family: Family[X, Theta, S], columns: Names
) -> tuple[Items[X], Names]:
    """The items to fit, and their columns. The family checks a table's cells when it reads them."""
    table, names = bound(cast("Batch[X]", data), family, columns)
    return prepared(family, table), names


def in_chunks(function: Callable[[Items[X]], T], items: Items[X], size: int = CHUNK) -> Iterator[T]:
    """The function of so many items at a time. A bad item is named by its place among them all."""
    for first in range(0, len(items), size):
        try:
            yield function(items if len(items) <= size else items[first : first + size])
        except ItemError as error:
            raise error.at(first + error.index) from None


def _hashable(value: object) -> Hashable:
    """A value that compares and hashes even if a user's thetas are arrays."""
    if isinstance(value, np.ndarray):
        return _hashable(value.tolist())
    return tuple(map(_hashable, value)) if isinstance(value, tuple | list) else value


def named(draws: Batch[X], columns: Names) -> Batch[X]:
    """Drawn rows, under the names of the data's columns."""
    if isinstance(draws, Rows) and len(draws.names) == len(columns):
        return cast("Batch[X]", Rows(columns, draws.columns))
    return draws


def with_thetas(
    records: list[dict[str, object]], family: object, thetas: Sequence[object], columns: Names
) -> list[dict[str, object]]:
    """Each record, followed by the parameters of its theta."""
    pairs = zip(records, (named_parameters(family, t, columns) for t in thetas), strict=True)
    return [a | {f"theta.{name}" if name in a else name: x for name, x in b} for a, b in pairs]
