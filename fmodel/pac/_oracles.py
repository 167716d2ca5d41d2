"""Definitions 1 to 7 as types: the oracles, and what it is to be learnable from each kind.

Each kind of oracle is a record of its own, so a type checker rejects one in the place of another.
An oracle or a learner may be a user's, so the functions at the end check all that they are given.

A short chain of questions is written with ``map`` and ``bind``, as in ``_reductions``. In an
algorithm with loops a failure is raised instead, so that it reads like the paper's listing, and
``effectful`` turns the failure back into a value at the border.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from types import UnionType
from typing import ParamSpec, Protocol, TypeAlias, TypeVar, final, get_args

import numpy as np
from returns.io import IOResult, impure_safe

from fmodel.core import DataError, Effect, Floats, FmodelError, ParameterError, run, show
from fmodel.core._support import positive, proper_fraction
from fmodel.pac._concepts import Bits, Concept, as_bits
from fmodel.pac._queries import MonomialQueries, Queries, size_of

Ask: TypeAlias = Callable[[Queries, float], Effect[Floats]]
DrawPoints: TypeAlias = Callable[[int], Effect[Bits]]
DrawExamples: TypeAlias = Callable[[int], Effect[tuple[Bits, Bits]]]


class OracleError(FmodelError):
    """An oracle ran dry, or its answer cannot be what an oracle of its kind gives."""


class OutsideClassError(FmodelError):
    """The answers fit no concept of the learner's class."""


@final
@dataclass(frozen=True)
class Stat:
    """STAT(f, μ): ``ask(queries, tolerance)`` gives each Pr[χ(x, f(x))] within the tolerance."""

    ask: Ask


@final
@dataclass(frozen=True)
class PositiveStat:
    """STAT(f, μ_f): the same over the positive examples, so every label is 1."""

    ask: Ask


@final
@dataclass(frozen=True)
class UnlabeledStat:
    """STAT(1, μ): the same over all points, each labelled 1 whatever the target says."""

    ask: Ask


@final
@dataclass(frozen=True)
class Examples:
    """EX(f, μ): ``draw(m)`` gives m fresh points and their labels."""

    draw: DrawExamples


@final
@dataclass(frozen=True)
class NoisyExamples:
    """EX^{η₊,η₋}(f, μ): a positive's label is flipped at the rate η₊, a negative's at η₋."""

    draw: DrawExamples


@final
@dataclass(frozen=True)
class PositiveExamples:
    """EX(f, μ_f): ``draw(m)`` gives m fresh points at which the target is true."""

    draw: DrawPoints


@final
@dataclass(frozen=True)
class UnlabeledExamples:
    """UNL(μ): ``draw(m)`` gives m fresh points, positive or not."""

    draw: DrawPoints


AnyStat: TypeAlias = Stat | PositiveStat | UnlabeledStat
AnyExamples: TypeAlias = Examples | NoisyExamples | PositiveExamples | UnlabeledExamples


H = TypeVar("H", bound=Concept)
H_co = TypeVar("H_co", bound=Concept, covariant=True)


# Each learner is generic in the hypothesis. A plain function of the right shape is a learner.
class PacLearner(Protocol[H_co]):
    """Definition 2: with probability 1 − δ, a hypothesis h with μ(fΔh) ≤ ε."""

    def __call__(self, examples: Examples, /, epsilon: float, delta: float) -> Effect[H_co]: ...


class SqLearner(Protocol[H_co]):
    """Definition 3: a hypothesis h with μ(fΔh) ≤ ε, from statistical queries."""

    def __call__(self, stat: Stat, /, epsilon: float) -> Effect[H_co]: ...


class CpcnLearner(Protocol[H_co]):
    """Definition 4: as a ``PacLearner``, from labels flipped at two unknown rates below ½."""

    def __call__(self, noisy: NoisyExamples, /, epsilon: float, delta: float) -> Effect[H_co]: ...


class PosexLearner(Protocol[H_co]):
    """Definition 5: as a ``PacLearner``, from positive and unlabeled examples."""

    def __call__(
        self,
        positive: PositiveExamples,
        unlabeled: UnlabeledExamples,
        /,
        epsilon: float,
        delta: float,
    ) -> Effect[H_co]: ...


class PosqLearner(Protocol[H_co]):
    """Definition 6: as an ``SqLearner``, from positive and unlabeled statistical queries."""

    def __call__(
        self, positive: PositiveStat, unlabeled: UnlabeledStat, /, epsilon: float
    ) -> Effect[H_co]: ...


class WeightEstimator(Protocol):
    """Definition 7: μ(f) within ε, from positive and unlabeled statistical queries."""

    def __call__(
        self, positive: PositiveStat, unlabeled: UnlabeledStat, /, epsilon: float
    ) -> Effect[float]: ...


class PositiveLearner(Protocol[H_co]):
    """Section 3: as a ``PacLearner``, from positive examples and nothing else."""

    def __call__(
        self, positive: PositiveExamples, /, epsilon: float, delta: float
    ) -> Effect[H_co]: ...


class PositiveQueryLearner(Protocol[H_co]):
    """The end of section 5: as an ``SqLearner``, from positive queries and nothing else."""

    def __call__(self, positive: PositiveStat, /, epsilon: float) -> Effect[H_co]: ...


P = ParamSpec("P")
T = TypeVar("T")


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


def _as_error(cause: object, source: str) -> FmodelError:
    if isinstance(cause, FmodelError):
        return cause
    error = OracleError(f"the {source} failed: {cause!r}")
    error.__cause__ = cause if isinstance(cause, BaseException) else None
    return error


def checked(learn: Callable[P, Effect[T]], /) -> Callable[P, Effect[T]]:
    """The learner, held to its signature: each oracle is of its kind, and ε and δ are in (0, 1)."""
    signature = inspect.signature(learn)

    @effectful
    @wraps(learn)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        given = signature.bind(*arguments, **options)
        for name, value in given.arguments.items():
            if (kind := signature.parameters[name].annotation) is float:
                given.arguments[name] = proper_fraction(name, value)
            else:
                expect(value, kind)
        return perform(learn(*given.args, **given.kwargs))

    return call


def expect(oracle: object, kind: type | UnionType) -> None:
    """Catch at run time the mix-up of oracles that a type checker would."""
    if not isinstance(oracle, kind):
        names = " or ".join(each.__name__ for each in get_args(kind) or (kind,))
        raise ParameterError(
            f"expected an oracle of kind {names}, not {type(oracle).__name__}; "
            "check the order of the arguments, or apply a reduction"
        )


def as_tolerance(tolerance: float) -> float:
    if positive("tolerance", tolerance) > 1:
        raise ParameterError(f"tolerance must be at most 1, not {show(tolerance)}")
    return float(tolerance)


def ask(oracle: AnyStat, queries: Queries, tolerance: float, q: int | None = None) -> Floats:
    """One probability a query, in [0, 1]. ``q`` is the number of queries, where it is known."""
    if isinstance(queries, MonomialQueries) and not (queries.monomials and any(queries.accepts)):
        return np.zeros(len(queries.monomials))  # half of what Theorem 1 asks is never true
    return raw_answers(oracle, queries, tolerance, q).clip(0, 1)


def ask_one(oracle: AnyStat, query: Queries, tolerance: float) -> float:
    return float(ask(oracle, query, tolerance, 1)[0])


STRAY = 0.1
"""An estimate from a sample may fall a little outside [0, 1]. Further out, it is a mistake."""


def raw_answers(
    oracle: AnyStat, queries: Queries, tolerance: float, q: int | None = None
) -> Floats:
    """The answers as the oracle gave them, once they are checked."""
    source = f"{type(oracle).__name__} oracle"
    given = perform(oracle.ask(queries, as_tolerance(tolerance)), source)
    q = size_of(queries) or q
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


def draw_from(oracle: AnyExamples, m: int, n: int | None = None) -> tuple[Bits, Bits]:
    """m points, of n variables where that is known, and their labels. Bare points have label 1."""
    source = f"{type(oracle).__name__} oracle"
    pair: object = perform(oracle.draw(m), source)
    if isinstance(oracle, PositiveExamples | UnlabeledExamples):
        pair = pair, np.ones(m, dtype=np.bool_)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise OracleError(f"the {source} must give a pair (points, labels), not {show(pair)}")
    try:
        points = as_bits(pair[0], f"the points from the {source}", (m, "n" if n is None else n))
        return points, as_bits(pair[1], f"the labels from the {source}", (m,))
    except DataError as error:
        raise OracleError(f"asked for {m:,} examples: {error}") from None
