"""How our code consults an oracle, which may be a user's: every answer is checked.

A short chain of questions is written with ``map`` and ``bind``, as in ``_query_reductions``. In an
algorithm with loops a failure is raised instead, so that it reads like the paper's listing, and
``effectful`` turns the failure back into a value at the border.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
from returns.io import IOResult, impure_safe

from fmodel.core import DataError, Effect, Floats, FmodelError, ParameterError, run, show
from fmodel.core._support import positive
from fmodel.pac._bits import Bits, as_bits
from fmodel.pac._oracles import AnyStat, LabelledOracle, OracleError, PointOracle
from fmodel.pac._queries import MonomialQueries, Queries

P = ParamSpec("P")
T = TypeVar("T")

STRAY = 0.1
"""An estimate from a sample may fall a little outside [0, 1]. Further out, it is a mistake."""


def effectful(function: Callable[P, T], /) -> Callable[P, Effect[T]]:
    """Return the function's value, or its ``FmodelError``, as an ``Effect``."""
    return impure_safe(exceptions=(FmodelError,))(function)


def perform(effect: Effect[T], source: str = "learner") -> T:
    """The value of an effect that a user's function may have returned; raises if it failed."""
    if not isinstance(effect, IOResult):
        raise OracleError(
            f"the {source} returned a {type(effect).__name__}, not an Effect; "
            "return IOSuccess(value) or IOFailure(error), from returns.io"
        )
    return run(effect.alt(lambda cause: _as_error(cause, source)))


def guarded(function: Callable[P, Effect[T]], source: str = "learner") -> Callable[P, Effect[T]]:
    """A user's function that returns an ``Effect``, made to keep to that whatever it does."""

    @effectful
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        return perform(function(*arguments, **options), source)

    return call


def _as_error(cause: object, source: str) -> FmodelError:
    if isinstance(cause, FmodelError):
        return cause
    error = OracleError(f"the {source} failed: {cause!r}")
    error.__cause__ = cause if isinstance(cause, BaseException) else None
    return error


def expect(oracle: object, *kinds: type) -> None:
    """Catch at run time the mix-up of oracles that a type checker would."""
    if not isinstance(oracle, kinds):
        raise ParameterError(
            f"expected an oracle of kind {' or '.join(kind.__name__ for kind in kinds)}, not "
            f"{type(oracle).__name__}; check the order of the arguments, or apply a reduction"
        )


def as_tolerance(tolerance: float) -> float:
    if positive("tolerance", tolerance) > 1:
        raise ParameterError(f"tolerance must be at most 1, not {show(tolerance)}")
    return float(tolerance)


def ask(oracle: AnyStat, queries: Queries, tolerance: float, q: int | None = None) -> Floats:
    """One probability a query, in [0, 1]. ``q`` is the number of queries, where it is known."""
    if isinstance(queries, MonomialQueries) and not any(queries.accepts):
        return np.zeros(len(queries.monomials))  # half of what Theorem 1 asks is never true
    return np.minimum(np.maximum(raw_answers(oracle, queries, tolerance, q), 0.0), 1.0)


def raw_answers(
    oracle: AnyStat, queries: Queries, tolerance: float, q: int | None = None
) -> Floats:
    """The answers as the oracle gave them, once they are checked."""
    source = f"{type(oracle).__name__} oracle"
    given = perform(oracle.ask(queries, as_tolerance(tolerance)), source)
    q = len(queries.monomials) if isinstance(queries, MonomialQueries) else q
    try:
        answers = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise OracleError(f"the {source} answered {show(given)}; it must give numbers") from None
    if answers.ndim != 1 or q not in (None, len(answers)):
        raise OracleError(
            f"the {source} answered in shape {answers.shape}; it must give one number a query, "
            f"in shape ({'q' if q is None else q},)"
        )
    plausible = np.abs(answers - 0.5) <= 0.5 + tolerance + STRAY
    if not plausible.all():
        index = int(np.argmin(plausible))
        raise OracleError(
            f"the {source} answered {show(answers[index])} to query {index}; it must give a "
            f"probability, within the tolerance {tolerance:.3g}"
        )
    return answers


def ask_one(oracle: AnyStat, query: Queries, tolerance: float) -> float:
    return float(ask(oracle, query, tolerance, 1)[0])


def draw_points(oracle: PointOracle, m: int, n: int | None = None) -> Bits:
    """m points, of n variables where that is known."""
    source = f"{type(oracle).__name__} oracle"
    points = perform(oracle.draw(m), source)
    return _drawn(points, f"the points from the {source}", (m, "n" if n is None else n))


def draw_examples(oracle: LabelledOracle, m: int, n: int | None = None) -> tuple[Bits, Bits]:
    """m points and their labels."""
    source = f"{type(oracle).__name__} oracle"
    pair: object = perform(oracle.draw(m), source)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise OracleError(f"the {source} must give a pair (points, labels), not {show(pair)}")
    return (
        _drawn(pair[0], f"the points from the {source}", (m, "n" if n is None else n)),
        _drawn(pair[1], f"the labels from the {source}", (m,)),
    )


def _drawn(values: object, name: str, shape: tuple[int | str, ...]) -> Bits:
    try:
        return as_bits(values, name, shape)
    except DataError as error:
        raise OracleError(f"asked for {shape[0]:,} examples: {error}") from None
