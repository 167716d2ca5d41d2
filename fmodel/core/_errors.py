"""Errors and warnings, failures as values and the way back to exceptions, and progress."""

import reprlib
import sys
import warnings
from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeAlias, TypeVar

import numpy as np
from returns.io import IOResult
from returns.pipeline import is_successful
from returns.result import Result, safe
from returns.unsafe import unsafe_perform_io


class FmodelError(Exception):
    """The base of every error of this library. Its message names the cause and the cure."""


class DataError(FmodelError, ValueError):
    """The data, or a statistic of it, cannot be what the model needs."""


class ParameterError(DataError):
    """A parameter or an option is out of its range."""


class CapabilityError(FmodelError, TypeError):
    """A model lacks something that was asked of it, such as a message length."""


class LimitError(FmodelError):
    """The work would pass a stated limit, so it was refused."""


class WorkerError(FmodelError):
    """Work could not be sent to a worker, or the worker died."""


class CompileWarning(UserWarning):
    """A user's functions will not compile, so a learner takes its plain and slower path."""


class DataWarning(UserWarning):
    """The data was used, but it may not be what its owner thinks."""


class ItemError(DataError):
    """The item at ``index`` of a batch is at fault; for a row, maybe in one ``column``."""

    def __init__(self, index: int, complaint: str, column: str | None = None) -> None:
        super().__init__(index, complaint, column)
        self.index, self.complaint, self.column = index, complaint, column

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column},"
        return f"the value at index {self.index}{column} {self.complaint}"

    def at(self, index: int) -> "ItemError":
        """The same complaint about the item at another index."""
        return ItemError(index, self.complaint, self.column)


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        """Python refuses to print an integer of thousands of digits."""
        huge = x.bit_length() > 1024
        return f"an integer of {x.bit_length():,} bits" if huge else super().repr_int(x, level)


_BRIEF = _Brief()
_BRIEF.maxstring = _BRIEF.maxother = 60
_BRIEF.maxlist = _BRIEF.maxtuple = 12


def show(value: object) -> str:
    """A user's value as it should stand in a message: short, and without NumPy's wrapping."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    return _BRIEF.repr(value)


def counted(count: float, noun: str, plural: str = "") -> str:
    """So many of a thing, in words.

    >>> counted(1, "row"), counted(2000, "leaf", "leaves")
    ('1 row', '2,000 leaves')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def warn(message: str) -> None:
    """Warn at the first caller outside this library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fmodel.", "returns.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


P = ParamSpec("P")
T = TypeVar("T")

Effect: TypeAlias = IOResult[T, FmodelError]
"""The outcome of something that consults the world, as an oracle does."""

Progress: TypeAlias = Callable[[int, int], None]
"""Told ``(done, total)`` from time to time by work that can take long."""


def run(outcome: Result[T, FmodelError] | IOResult[T, FmodelError]) -> T:
    """The value of a ``Result`` or an ``Effect``; raises its error if it failed.

    >>> from returns.result import Failure, Success
    >>> run(Success(3))
    3
    >>> run(Failure(FmodelError("no data")))
    Traceback (most recent call last):
    fmodel.core._errors.FmodelError: no data
    """
    if isinstance(outcome, IOResult):
        if is_successful(outcome):
            return unsafe_perform_io(outcome.unwrap())
        raise unsafe_perform_io(outcome.failure())
    if not isinstance(outcome, Result):
        raise ParameterError(f"{show(outcome)} is already a plain value, and needs no run(...)")
    if is_successful(outcome):
        return outcome.unwrap()
    raise outcome.failure()


def fallible(function: Callable[P, T], /) -> Callable[P, Result[T, FmodelError]]:
    """Return the function's ``FmodelError`` as a ``Failure``. Any other exception propagates."""
    return safe(exceptions=(FmodelError,))(function)


def silent(done: int, total: int, /) -> None:
    """The ``Progress`` that tells nobody."""


def reporter(progress: Progress | None) -> Progress:
    """A user's ``progress=``."""
    if progress is not None and not callable(progress):
        raise ParameterError(
            f"progress must be a function of (done, total), not a {type(progress).__name__}; "
            "for a bar, pass progress_bar(tqdm())"
        )
    return silent if progress is None else progress


def wrong_kind(value: object, wanted: str) -> DataError:
    """The error for an argument of the wrong type, which is most often a ``Result`` of it."""
    wrapped = isinstance(value, Result)
    cure = "take the value out with run(...)" if wrapped else "check the arguments"
    return DataError(f"expected {wanted}, not the {type(value).__name__} {show(value)}; {cure}")


class Bar(Protocol):
    """What is used of a tqdm bar."""

    n: float
    total: float | None

    def update(self, n: float, /) -> object: ...
    def refresh(self) -> object: ...


def progress_bar(bar: Bar, /) -> Progress:
    """A ``progress=`` function that moves a tqdm bar.

    >>> from tqdm import tqdm
    >>> bar = tqdm()
    >>> progress_bar(bar)(3, 10)
    >>> bar.n, bar.total
    (3, 10)
    """
    if isinstance(bar, type):
        raise ParameterError("progress_bar needs a bar, not its class; pass tqdm()")

    def progress(done: int, total: int) -> None:
        bar.total = total
        bar.update(done - bar.n)
        if done >= total:
            bar.refresh()

    return progress
