"""The costs of a built-in family: plain functions that NumPy runs and numba compiles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from fmodel.core import Floats

Cost: TypeAlias = Callable[[Floats, Floats], Floats]
"""``cost(s, constants)``: the least ``-ll`` over all thetas, for a state with n > 0.

``s[i]`` is a field: a number in compiled code, and a vector under NumPy (see ``_arithmetic``).
It must also return for an empty state or one of NaN, though what it returns is not used.
"""

EvidenceCost: TypeAlias = Callable[[Floats, Floats, Floats], Floats]
"""``evidence(s, constants, prior)``: ``-log_evidence``, where the prior is a state too."""


@dataclass(frozen=True)
class BuiltinFormulas:
    cost: Cost
    evidence: EvidenceCost | None = None
    bound: Cost | None = None
    """For signed states, which no data may have. It must not exceed the least ``-ll``; NaN and
    ``-inf`` are always safe. By default ``cost`` serves. It is only ever compiled."""
    numpy_cost: Cost | None = None
    """In place of a ``cost`` that can take only one state at a time."""
    numpy_evidence: EvidenceCost | None = None
    passes: int = 3
    """Roughly how many NumPy operations the cost takes for each field of a state."""
    users: bool = False

    def costs(self, states: Floats, constants: Floats) -> Floats:
        return (self.numpy_cost or self.cost)(states, constants)

    def evidence_costs(self, states: Floats, constants: Floats, prior: Floats) -> Floats:
        evidence = self.numpy_evidence or self.evidence
        assert evidence is not None
        return evidence(states, constants, prior)

    def address(self, evidence: bool) -> int | None:
        from fmodel._engine.kernels import compile_cost, compile_evidence

        if evidence:
            return compile_evidence(self.evidence)
        return compile_cost(self.cost, self.bound or self.cost)

    def seconds(self, width: int) -> tuple[float, float]:
        return 1e-6 * self.passes * width, 1e-9 * self.passes * width
