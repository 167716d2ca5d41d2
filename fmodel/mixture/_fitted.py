"""What mixtures and hidden Markov models share as results: their data, reports and draws."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import chain
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar, cast

import numpy as np
from typing_extensions import TypeAliasType

from fmodel.core import (
    Batch,
    Family,
    Fitted,
    Floats,
    Ints,
    Names,
    ParameterError,
    Rows,
    S,
    Theta,
    X,
    X_contra,
    counted,
    sample,
    show,
)
from fmodel.core._batches import as_items, take
from fmodel.core._display import Report, named_parameters, with_parameters
from fmodel.core._support import ArrayValue, read_only
from fmodel.mixture._em import Parameters

Record: TypeAlias = dict[str, object]
Y_contra = TypeVar("Y_contra", contravariant=True)
Given = TypeVar("Given")
Earlier = TypeVar("Earlier")
EarlierS = TypeVar("EarlierS")
"""The items and the statistic of a start, which need not have the types of the new ones."""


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


class EmResult(Report, ArrayValue, Generic[X, Theta, S]):
    """The base of ``Mixture`` and ``Hmm``. What they cache is neither compared nor pickled."""

    _PART: ClassVar[str]
    _MOST_PARTS: ClassVar[int]

    family: Fitted[X, Theta, S]
    history: tuple[float, ...]
    converged: bool
    skipped: int
    costs: Mapping[int, float]
    columns: Names

    @property
    @abstractmethod
    def _parameters(self) -> Parameters[Theta]:
        """Those that read new data, and from which a later fit starts."""

    @property
    def cost(self) -> float:
        """The criterion's nats for this fit. Of several models of the same data, the least wins."""
        return self.costs.get(len(self._parameters.weights), math.nan)

    def _check(self) -> None:
        """Refuse a start or a stored value that the constructor let pass."""

    def _key(self) -> tuple[Hashable, ...]:
        return tuple(_hashable(getattr(self, own.name)) for own in fields(self) if own.compare)

    def __getstate__(self) -> dict[str, object]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def __repr__(self) -> str:
        unfinished = "" if self.converged else ", not converged"
        return f"<{type(self).__name__} of {self._title()}{unfinished}>"

    def _notes(self) -> Iterator[str]:
        if not self.converged:
            gains = np.diff(self.history)
            last = "".join(f", and the last gained {gain:.2g} nats" for gain in gains[-1:])
            yield (
                f"Not converged: it stopped after {counted(len(gains), 'iteration')}"
                f"{last}. Raise max_iter, or pass this as start."
            )
        if self.skipped:
            yield f"{self.skipped:,} of the items were skipped for a missing value."
        if len(self.costs) > 1 and len(self._parameters.weights) == max(self.costs):
            yield f"No more {self._PART}s were tried: max_{self._PART}s or the data allow no more."

    def _with_thetas(self, records: Iterable[Record]) -> list[Record]:
        """Each part's record, followed by the parameters of its theta."""
        thetas = self._parameters.components
        named = (named_parameters(self.family, theta, self.columns) for theta in thetas)
        return list(map(with_parameters, records, named))

    def _named(self, draws: Batch[X]) -> Batch[X]:
        """Drawn rows, under the names of the data's columns."""
        if isinstance(draws, Rows) and len(draws.names) == len(self.columns):
            return cast("Batch[X]", Rows(self.columns, draws.columns))
        return draws


def distributions(name: str, values: object, shape: tuple[int, ...]) -> Floats:
    """Probabilities that sum to 1 along the last axis."""
    try:
        array = read_only(np.asarray(values), np.float64)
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


def _hashable(value: object) -> Hashable:
    """A value that compares and hashes even if a user's thetas are arrays."""
    if isinstance(value, np.ndarray):
        return _hashable(value.tolist())
    return tuple(map(_hashable, value)) if isinstance(value, tuple | list) else value


def draws_of(
    family: Family[X, Theta, S], thetas: Batch[Theta], labels: Ints, rng: np.random.Generator
) -> Batch[X]:
    """For each label in turn, a draw at the theta of that number, in the family's kind of batch."""
    sizes = np.bincount(labels, minlength=len(thetas)).tolist()
    batches: list[Any] = [sample(family, *pair, rng) for pair in zip(thetas, sizes, strict=True)]
    if isinstance(draws := batches[0], Rows):
        columns = zip(*(batch.columns for batch in batches), strict=True)
        draws = Rows(draws.names, tuple(map(np.concatenate, columns)))
    else:
        draws = np.concatenate(batches) if isinstance(draws, np.ndarray) else [*chain(*batches)]
    return take(as_items(draws), labels.argsort(kind="stable").argsort())


def draws_from(
    family: Family[X, Theta, S], at: Parameters[Theta], size: int, rng: np.random.Generator
) -> Batch[X]:
    sizes = rng.multinomial(size, at.weights / at.weights.sum())
    in_turn = draws_of(family, at.components, np.repeat(np.arange(len(sizes)), sizes), rng)
    return take(as_items(in_turn), rng.permutation(size))
