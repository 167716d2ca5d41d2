"""Oracles around oracles: one keeps an account of the calls, the other holds them to a budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar, get_args

from fmodel.core import Effect, Floats, LimitError, ParameterError
from fmodel.core._support import probability, whole_number
from fmodel.pac._consult import (
    as_tolerance,
    draw_examples,
    draw_points,
    effectful,
    expect,
    raw_answers,
)
from fmodel.pac._oracles import (
    AnyStat,
    Ask,
    Examples,
    LabelledOracle,
    NoisyExamples,
    PointOracle,
    PositiveExamples,
    PositiveStat,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
)
from fmodel.pac._queries import MonomialQueries, Queries

T = TypeVar("T")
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
    meter = _Meter(lambda usage: None)
    return _metered(oracle, meter), lambda: meter.usage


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

    return _metered(oracle, _Meter(approve))


@dataclass
class _Meter:
    approve: Callable[[Usage], None]
    usage: Usage = field(default_factory=Usage)

    def quote(self, cost: Usage) -> None:
        self.approve(self.usage + cost)

    def charge(self, cost: Usage) -> None:
        self.quote(cost)
        self.usage += cost


def _metered(oracle: Oracle, meter: _Meter) -> Oracle:
    expect(oracle, *get_args(AnyStat | LabelledOracle | PointOracle))
    if isinstance(oracle, Stat | PositiveStat | UnlabeledStat):
        return replace(oracle, ask=_metered_ask(oracle, meter))
    if isinstance(oracle, Examples | NoisyExamples):
        return replace(oracle, draw=_metered_draw(partial(draw_examples, oracle), meter))
    return replace(oracle, draw=_metered_draw(partial(draw_points, oracle), meter))


def _metered_ask(oracle: AnyStat, meter: _Meter) -> Ask:
    @effectful
    def answer(queries: Queries, tolerance: float) -> Floats:
        known = len(queries.monomials) if isinstance(queries, MonomialQueries) else 1
        meter.quote(Usage(1, known, as_tolerance(tolerance)))
        answers = raw_answers(oracle, queries, tolerance)  # only this tells a plain function's size
        meter.charge(Usage(1, len(answers), tolerance))
        return answers

    return answer


def _metered_draw(source: Callable[[int], T], meter: _Meter) -> Callable[[int], Effect[T]]:
    @effectful
    def draw(m: int) -> T:
        cost = Usage(1, draws=whole_number("the number of examples", m, least=0))
        meter.quote(cost)
        drawn = source(m)
        meter.charge(cost)
        return drawn

    return draw
