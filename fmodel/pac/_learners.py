"""What it is to be learnable (Definitions 2 to 7), as the types of learners.

Each is generic in the hypothesis. A plain function of the right shape is a learner.
"""

from typing import Protocol, TypeVar

from fmodel.core import Effect
from fmodel.core._support import proper_fraction
from fmodel.pac._bits import Concept
from fmodel.pac._oracles import (
    Examples,
    NoisyExamples,
    PositiveExamples,
    PositiveStat,
    Stat,
    UnlabeledExamples,
    UnlabeledStat,
)

H = TypeVar("H", bound=Concept)
H_co = TypeVar("H_co", bound=Concept, covariant=True)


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
