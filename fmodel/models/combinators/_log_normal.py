"""Positive amounts whose logs are Gaussian: ``lpr(x) = Gaussian().lpr(ln x) - ln x``."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, final

import numpy as np

from fmodel._engine import Stack, stack
from fmodel.core import Batch, Description, Floats, Part, Real, Share
from fmodel.core._batches import reals, require_each
from fmodel.models.combinators._combinator import Combinator
from fmodel.models.combinators._transformed import _LOG_JACOBIANS
from fmodel.models.families import Gaussian, GaussianTheta
from fmodel.models.families._checks import scipy_law
from fmodel.models.statistics import Moments, Sums


@final
@dataclass(frozen=True)
class LogNormal(Combinator[Real, GaussianTheta, tuple[Moments, Sums]]):
    """Theta is that of the logs. Unlike ``transformed``, it knows its mean and can be stored."""

    _logs: Gaussian = field(default=Gaussian(), repr=False)

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._logs, _LOG_JACOBIANS

    @property
    def description(self) -> Description[GaussianTheta]:
        return replace(
            super().description,
            support="reals",
            means=lambda thetas: np.exp([t.mean + t.sd**2 / 2 for t in thetas]),
            distribution=lambda thetas: scipy_law(
                "lognorm", s=[t.sd for t in thetas], scale=np.exp([t.mean for t in thetas])
            ),
        )

    def with_parts(self, parts: Sequence[Any], /) -> Self:
        return replace(self, _logs=parts[0])

    def share_out(self, items: Batch[Real], /) -> Sequence[Share]:
        values = reals(items)
        logs = np.log(require_each(values, values > 0, "a log-normal item must be above 0"))
        return Share(logs), Share(-logs)

    def split_theta(self, theta: GaussianTheta, /) -> Sequence[Any]:
        return theta, None

    def join_theta(self, thetas: Sequence[Any], /) -> GaussianTheta:
        theta: GaussianTheta = thetas[0]
        return theta

    def stack(self, xs: Batch[Real], /) -> Stack[GaussianTheta, tuple[Moments, Sums]]:
        logs, jacobians = self.shares(xs)
        return stack(logs.items, self._logs).shifted(jacobians.items).contramap(lambda s: s[0])

    def sample(self, theta: GaussianTheta, size: int, rng: np.random.Generator, /) -> Floats:
        return np.exp(self._logs.sample(theta, size, rng))

    def _why_not(self, method: str) -> str | None:
        return None if method == "stack" else super()._why_not(method)
