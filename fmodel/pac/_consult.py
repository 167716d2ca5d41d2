"""Calling an oracle, which may be a user's: every answer is checked, and may be counted.

A short chain of questions is written with ``map`` and ``bind``, as in ``_reductions``. In an
algorithm with loops a failure is raised instead, so that it reads like the paper's listing, and
``effectful`` turns the failure back into a value at the border.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ParamSpec, TypeVar, get_args

import numpy as np
from returns.io import IOResult, impure_safe

from fmodel.core import (
    DataError,
    Effect,
    Floats,
    FmodelError,
    LimitError,
    ParameterError,
    run,
    show,
)
from fmodel.core._support import positive, probability, whole_number
from fmodel.pac._concepts import Bits, as_bits
from fmodel.pac._oracles import (
    AnyStat,
    Examples,
    LabelledOracle,
    NoisyExamples,
    OracleError,
    PointOracle,
    PositiveExamples,
    PositiveStat,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
)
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


Oracle = TypeVar(
    "Oracle",
    Stat,
    PositiveStat,
    UnlabeledStat,
    Examples,
    NoisyExamples,
    PositiveExamples,
    UnlabeledExamples,
)


@dataclass(frozen=True)
class Usage:
    """What an oracle has supplied. ``tolerance`` is the finest asked for, infinite before any.

    >>> print(Usage(1, queries=800, tolerance=0.1) + Usage(2, queries=400, tolerance=0.01))
    3 calls, 1,200 queries, finest tolerance 0.01
    """

    calls: int = 0
    queries: int = 0
    tolerance: float = math.inf
    draws: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.queries + other.queries,
            min(self.tolerance, other.tolerance),
            self.draws + other.draws,
        )

    def __str__(self) -> str:
        asked = f", {self.queries:,} queries, finest tolerance {self.tolerance:.3g}"
        drawn = f", {self.draws:,} draws"
        return f"{self.calls:,} calls{asked if self.queries else ''}{drawn if self.draws else ''}"


def recorded(oracle: Oracle) -> tuple[Oracle, Callable[[], Usage]]:
    """The same oracle, and a function that tells what it has supplied so far.

    >>> from fmodel.pac import fair_coins
    >>> coins, usage = recorded(fair_coins(3))
    >>> _ = coins.draw(1000), coins.draw(500)
    >>> print(usage())
    2 calls, 1,500 draws
    """
    return _metered(oracle, lambda usage: None)


def budgeted(
    oracle: Oracle,
    *,
    calls: int | None = None,
    queries: int | None = None,
    tolerance: float | None = None,
    draws: int | None = None,
) -> Oracle:
    """The same oracle, except that a call which would pass a limit is a ``Failure``, and is free.

    ``calls``, ``queries`` and ``draws`` are totals, and ``tolerance`` is the finest allowed.

    >>> from fmodel import run
    >>> from fmodel.pac import fair_coins
    >>> run(budgeted(fair_coins(3), draws=100).draw(101))
    Traceback (most recent call last):
    fmodel.core._errors.LimitError: this call brings the draws to 101, and the budget is 100; ...
    """
    asks = isinstance(oracle, AnyStat)
    if any(limit is not None for limit in ([draws] if asks else [queries, tolerance])):
        limits = "calls, queries and tolerance" if asks else "calls and draws"
        raise ParameterError(f"a budget for {type(oracle).__name__} can limit only {limits}")
    totals = {"calls": calls, "queries": queries, "draws": draws}
    most = {name: whole_number(name, n, least=0) for name, n in totals.items() if n is not None}
    finest = 0.0 if tolerance is None else probability("tolerance", tolerance)

    def approve(usage: Usage) -> None:
        cure = "raise the budget or epsilon"
        if usage.tolerance < finest:
            raise LimitError(
                f"this call asks for a tolerance of {usage.tolerance:.3g}, and the budget allows "
                f"none finer than {finest:.3g}; {cure}"
            )
        for name, limit in most.items():
            if (total := getattr(usage, name)) > limit:
                raise LimitError(
                    f"this call brings the {name} to {total:,}, and the budget is {limit:,}; {cure}"
                )

    return _metered(oracle, approve)[0]


def _metered(
    oracle: Oracle, approve: Callable[[Usage], None]
) -> tuple[Oracle, Callable[[], Usage]]:
    """The oracle and its usage. ``approve`` sees the new total before each call, and may raise."""
    expect(oracle, *get_args(AnyStat | LabelledOracle | PointOracle))
    usage = Usage()

    @effectful
    def answer(stat: AnyStat, queries: Queries, tolerance: float) -> Floats:
        nonlocal usage
        known = len(queries.monomials) if isinstance(queries, MonomialQueries) else 1
        approve(usage + Usage(1, known, as_tolerance(tolerance)))
        answers = raw_answers(stat, queries, tolerance)  # only this tells a plain function's size
        approve(usage + (cost := Usage(1, len(answers), tolerance)))
        usage += cost
        return answers

    def draw(source: Callable[[int], T], m: int) -> T:
        nonlocal usage
        cost = Usage(1, draws=whole_number("the number of examples", m, least=0))
        approve(usage + cost)
        drawn = source(m)
        usage += cost
        return drawn

    if isinstance(oracle, Stat | PositiveStat | UnlabeledStat):
        metered = replace(oracle, ask=partial(answer, oracle))
    elif isinstance(oracle, Examples | NoisyExamples):
        metered = replace(oracle, draw=effectful(lambda m: draw(partial(draw_examples, oracle), m)))
    else:
        metered = replace(oracle, draw=effectful(lambda m: draw(partial(draw_points, oracle), m)))
    return metered, lambda: usage
