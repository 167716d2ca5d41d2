"""The oracles of Definition 1, and their positive and unlabeled forms from section 4.

Each kind is a record of its own, so that a type checker rejects one in the place of another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, final

from fmodel.core import Effect, Floats, FmodelError
from fmodel.pac._bits import Bits
from fmodel.pac._queries import Queries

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
LabelledOracle: TypeAlias = Examples | NoisyExamples
PointOracle: TypeAlias = PositiveExamples | UnlabeledExamples
