"""Failures and effects as values, the way back from them to exceptions, and progress."""

from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeAlias, TypeVar

from returns.io import IOResult
from returns.pipeline import is_successful
from returns.result import Result, safe
from returns.unsafe import unsafe_perform_io

from fmodel.core._errors import DataError, FmodelError, ParameterError, show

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
    cure = (
        "take the value out with run(...)" if isinstance(value, Result) else "check the arguments"
    )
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
