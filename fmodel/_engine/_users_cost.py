"""The costs of a user's ``exponential_family``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np

from fmodel.core import Floats, Theta


@dataclass(frozen=True)
class UsersFormulas(Generic[Theta]):
    ll: Callable[[float, Floats, Theta], float]
    mle: Callable[[float, Floats], Theta]
    valid: Callable[[float, Floats], bool] | None
    users: bool = True

    def costs(self, states: Floats, constants: Floats) -> Floats:
        sums = zip(states[0].tolist(), states[1:].T.copy(), strict=True)
        return np.array([-self.ll(n, t, self.mle(n, t)) if n > 0 else 0.0 for n, t in sums])

    def evidence_costs(self, states: Floats, constants: Floats, prior: Floats) -> Floats:
        raise NotImplementedError

    def address(self, evidence: bool) -> int | None:
        from fmodel._engine.kernels import compile_family

        return compile_family(self.ll, self.mle, self.valid)

    def seconds(self, width: int) -> tuple[float, float]:
        return 5e-6, 2e-6
