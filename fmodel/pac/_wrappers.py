"""Oracles that test a learner: they answer as badly as they may, count its calls or limit them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeVar

from fmodel.core import Floats, LimitError, ParameterError, show
from fmodel.core._support import probability, whole_number
from fmodel.pac._distribution import Seed, generator_for
from fmodel.pac._oracles import (
    AnyExamples,
    AnyStat,
    as_tolerance,
    ask,
    effectful,
    expect,
    perform,
    raw_answers,
)
from fmodel.pac._queries import Queries, size_of

StatOracle = TypeVar("StatOracle", bound=AnyStat)
Oracle = TypeVar("Oracle", bound=AnyStat | AnyExamples)


def worst_case(
    oracle: StatOracle, *, direction: Literal["up", "down", "random"] = "random", seed: Seed = 0
) -> StatOracle:
    """An exact oracle made wrong by its whole tolerance, on every query, even past 0 or 1.

    >>> from fmodel import run
    >>> from fmodel.pac import Distribution, exact_unlabeled_stat
    >>> oracle = worst_case(exact_unlabeled_stat(Distribution.uniform(2)), direction="down")
    >>> run(oracle.ask(lambda points, labels: points.T, 0.125))
    array([0.375, 0.375])
    """
    expect(oracle, AnyStat)
    signs = {"up": [1.0], "down": [-1.0], "random": [1.0, -1.0]}
    if direction not in signs:
        raise ParameterError(f"direction must be 'up', 'down' or 'random', not {show(direction)}")
    rng = generator_for(seed, f"worst {type(oracle).__name__}")

    @effectful
    def answer(queries: Queries, tolerance: float) -> Floats:
        truth = ask(oracle, queries, tolerance)
        errors: Floats = tolerance * rng.choice(signs[direction], len(truth))
        return truth + errors

    return replace(oracle, ask=answer)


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
    expect(oracle, AnyStat | AnyExamples)
    usage = Usage()

    def answer(stat: AnyStat, queries: Queries, tolerance: float) -> Floats:
        nonlocal usage
        approve(usage + Usage(1, size_of(queries) or 1, as_tolerance(tolerance)))
        answers = raw_answers(stat, queries, tolerance)  # only this tells a plain function's size
        approve(total := usage + Usage(1, len(answers), tolerance))
        usage = total
        return answers

    def draw(source: AnyExamples, m: int) -> object:
        nonlocal usage
        approve(total := usage + Usage(1, draws=whole_number("the number of examples", m, least=0)))
        drawn = perform(source.draw(m), f"{type(source).__name__} oracle")
        usage = total
        return drawn

    kind: Callable[..., Oracle] = type(oracle)
    metered = partial(answer, oracle) if isinstance(oracle, AnyStat) else partial(draw, oracle)
    return kind(effectful(metered)), lambda: usage
