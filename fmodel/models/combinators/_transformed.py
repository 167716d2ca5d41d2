"""A change of variable: ``lpr(x) = family.lpr(forward(x)) + log_jacobian(x)``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Generic, Self, TypeVar, cast, final

import numpy as np

from fmodel._engine import FloatForm, float_form
from fmodel.core import (
    Batch,
    Bools,
    CapabilityError,
    DataError,
    Family,
    Floats,
    ItemError,
    Real,
    S,
    Theta,
    X,
    calibrate,
    message_length,
    present,
    sample,
    show,
)
from fmodel.core._batches import apply_each, as_items, as_weights, each, gaps, item_at
from fmodel.models.families import checked_width, require_family, width_of
from fmodel.models.statistics import Sums

Y = TypeVar("Y")

_NO_JACOBIANS = Sums((0, 0))


@final
@dataclass(frozen=True)
class Transformed(Generic[X, Y, Theta, S]):
    """What ``transformed`` returns. Its statistic is the family's and the summed log-Jacobians."""

    family: Family[Y, Theta, S]
    forward: Callable[[X], Y]
    log_jacobian: Callable[[X], float]
    inverse: Callable[[Y], X] | None
    width: int | None

    @property
    def dof(self) -> int:
        return self.family.dof

    def _forward(self, xs: Batch[X], absent: Bools) -> list[Y]:
        """A gap is passed on as it is, for the family to skip or to refuse."""
        return _where(~absent, self.forward, xs, cast("list[Y]", list(each(xs))))

    def _read(self, xs: Batch[X]) -> tuple[list[Y], Floats]:
        """The transformed items, and the log-Jacobian of each that the family does not skip."""
        items = as_items(xs)
        ys = self._forward(items, absent := gaps(items))
        lost, skipped = gaps(ys) & ~absent, absent | ~present(self.family, ys)
        logs = np.array(_where(~skipped, self.log_jacobian, items, [0.0] * len(ys)), dtype=float)
        for index in np.flatnonzero(lost | ~np.isfinite(logs))[:1].tolist():
            raise ItemError(
                index,
                f"is {show(item_at(items, index))}, where forward or log_jacobian is not "
                "finite; drop it, or use a transformation that is defined there",
            )
        return ys, logs

    def _split(self, s: tuple[S, Sums]) -> tuple[S, Sums]:
        if not (isinstance(s, tuple) and len(s) == 2 and type(s[1]) is Sums):
            raise DataError(f"{show(s)} is not a transformed model's statistic; use its ss(...)")
        return s

    def lpr(self, theta: Theta, x: X, /) -> float:
        return float(self.lprs(theta, [x])[0])

    def lprs(self, theta: Theta, xs: Batch[X], /) -> Floats:
        ys, logs = self._read(xs)
        return self.family.lprs(theta, ys) + logs

    def ll(self, s: tuple[S, Sums], theta: Theta, /) -> float:
        return self.family.ll(self._split(s)[0], theta) + s[1].total()

    def mle(self, s: tuple[S, Sums], /) -> Theta:
        return self.family.mle(self._split(s)[0])

    def ss(self, xs: Batch[X], /) -> tuple[S, Sums]:
        ys, logs = self._read(xs)
        return self.family.ss(ys), _summed(logs)

    def weighted_ss(self, xs: Batch[X], weights: Batch[Real], /) -> tuple[S, Sums]:
        ys, logs = self._read(xs)
        return self.family.weighted_ss(ys, weights), _summed(logs, as_weights(weights, len(ys)))

    def add_ss(self, s: tuple[S, Sums], xs: Batch[X], /) -> tuple[S, Sums]:
        ys, logs = self._read(xs)
        return self.family.add_ss(self._split(s)[0], ys), s[1]._plus(_summed(logs))

    def remove_ss(self, s: tuple[S, Sums], xs: Batch[X], /) -> tuple[S, Sums]:
        ys, logs = self._read(xs)
        return self.family.remove_ss(self._split(s)[0], ys), s[1]._plus(_summed(logs), -1)

    def merge_ss(self, a: tuple[S, Sums], b: tuple[S, Sums], /) -> tuple[S, Sums]:
        return self.family.merge_ss(self._split(a)[0], self._split(b)[0]), a[1]._plus(b[1])

    def message_length(self, s: tuple[S, Sums], /) -> float:
        return message_length(self.family, self._split(s)[0]) - s[1].total()

    def calibrated(self, xs: Batch[X], /) -> Self:
        return replace(self, family=calibrate(self.family, self._read(xs)[0]))

    def present(self, xs: Batch[X], /) -> Bools:
        items = as_items(xs)
        return present(self.family, self._forward(items, gaps(items)))

    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> list[X]:
        if self.inverse is None:
            raise CapabilityError("to sample, a transformed model needs inverse=, to undo forward")
        return list(map(self.inverse, each(sample(self.family, theta, size, rng))))

    def _float_form(self, xs: Batch[X]) -> FloatForm[Theta, tuple[S, Sums]] | None:
        ys, logs = self._read(xs)
        form = float_form(self.family, ys)
        if form is None:
            return None
        return FloatForm(
            form.blocks,
            form.mle,
            lambda theta: form.lprs(theta) + logs,
            lambda s: form.state(s[0]),
            lambda: form.log_bases() + logs,
        )


def _where(kept: Bools, function: Callable[[X], Y], xs: Batch[X], otherwise: list[Y]) -> list[Y]:
    results = iter(apply_each(function, list(compress(each(xs), kept))))
    return [next(results) if keep else y for keep, y in zip(kept.tolist(), otherwise, strict=True)]


def _summed(logs: Floats, weights: Floats | None = None) -> Sums:
    """Zeros are left out, so that a skipped gap leaves no trace."""
    kept = logs != 0
    return _NO_JACOBIANS._of(logs[kept, None], None if weights is None else weights[kept])


def transformed(
    family: Family[Y, Theta, S],
    forward: Callable[[X], Y],
    log_jacobian: Callable[[X], float],
    *,
    inverse: Callable[[Y], X] | None = None,
    width: int | None = None,
) -> Transformed[X, Y, Theta, S]:
    """The model of x under which ``forward(x)`` follows the family.

    ``log_jacobian(x)`` is ``ln |forward'(x)|``, which keeps likelihoods comparable with those of
    other models of x. With ``inverse`` the model can sample. ``width`` is the number of columns
    that x takes in a ``product``, if that is not the family's own.

    >>> from math import log
    >>> from fmodel.models import Gaussian
    >>> lognormal = transformed(Gaussian(), log, lambda x: -log(x))
    >>> lognormal.mle(lognormal.ss([0.5, 2.0]))
    GaussianTheta(mean=0.0, sd=0.6931471805599453)
    """
    require_family(family, "transformed")
    return Transformed(
        family, forward, log_jacobian, inverse, checked_width(width) or width_of(family)
    )
