"""Failures and effects as values, and the way back from them to exceptions."""

from collections.abc import Callable
from typing import ParamSpec, TypeAlias, TypeVar

from returns.io import IOResult
from returns.pipeline import is_successful
from returns.result import Result, safe
from returns.unsafe import unsafe_perform_io

from fmodel.core._errors import FmodelError

P = ParamSpec("P")
T = TypeVar("T")

Effect: TypeAlias = IOResult[T, FmodelError]
"""The outcome of something that consults the world, as an oracle does."""

Progress: TypeAlias = Callable[[int, int], None]
"""Told ``(done, total)`` from time to time by work that can take long."""


def run(outcome: Result[T, FmodelError] | IOResult[T, FmodelError], /) -> T:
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
    if is_successful(outcome):
        return outcome.unwrap()
    raise outcome.failure()


def fallible(function: Callable[P, T], /) -> Callable[P, Result[T, FmodelError]]:
    """Return the function's ``FmodelError`` as a ``Failure``. Any other exception propagates."""
    return safe(exceptions=(FmodelError,))(function)


def silent(done: int, total: int, /) -> None:
    """The ``Progress`` that tells nobody."""
