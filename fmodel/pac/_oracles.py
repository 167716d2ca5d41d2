"""Definitions 1 to 7 as types: the oracles, and what it is to be learnable from each kind.

Each kind of oracle is a record of its own, so a type checker rejects one in the place of another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar, final

from fmodel.core import Effect, Floats, FmodelError
from fmodel.core._support import proper_fraction
from fmodel.pac._concepts import Bits, Concept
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


def accuracy(epsilon: float) -> float:
    return proper_fraction("epsilon", epsilon)


def confidence(delta: float) -> float:
    return proper_fraction("delta", delta)
