"""Gaps that say nothing: ``lpr = 0`` for a gap, and the family's own for any other item."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeVar, cast, final

import numpy as np

from fmodel._engine import FloatForm, float_form
from fmodel.core import (
    Batch,
    Bools,
    Family,
    Floats,
    ItemError,
    Real,
    S,
    Theta,
    X,
    calibrate,
    message_length,
    sample,
)
from fmodel.core._batches import as_items, as_weights, gaps, take
from fmodel.models.families import require_family, width_of

T = TypeVar("T")


@final
@dataclass(frozen=True)
class Missing(Generic[X, Theta, S]):
    """What ``missing`` returns. It has the family's own theta and statistic."""

    family: Family[X, Theta, S]
    _overall: S | None = field(default=None, kw_only=True, repr=False)

    def __repr__(self) -> str:
        return f"missing({self.family!r})"

    @property
    def dof(self) -> int:
        return self.family.dof

    @property
    def width(self) -> int | None:
        return width_of(self.family)

    def present(self, xs: Batch[X | None], /) -> Bools:
        """False for a gap, and for a row with any gap."""
        return ~gaps(xs)

    def _skip(self, function: Callable[[Batch[X]], T], xs: Batch[X | None], kept: Bools) -> T:
        """Apply a function to the kept items. Its errors still name places in the whole batch."""
        items, positions = as_items(xs), np.flatnonzero(kept)
        try:
            return function(cast("Batch[X]", items if kept.all() else take(items, positions)))
        except ItemError as error:
            raise error.at(int(positions[error.index])) from None

    def _on_present(self, function: Callable[[Batch[X]], T], xs: Batch[X | None]) -> T:
        items = as_items(xs)
        return self._skip(function, items, self.present(items))

    def lpr(self, theta: Theta, x: X | None, /) -> float:
        return float(self.lprs(theta, [x])[0])

    def lprs(self, theta: Theta, xs: Batch[X | None], /) -> Floats:
        kept = self.present(xs)
        return _spread(self._skip(lambda ys: self.family.lprs(theta, ys), xs, kept), kept)

    def ll(self, s: S, theta: Theta, /) -> float:
        return self.family.ll(s, theta)

    def mle(self, s: S, /) -> Theta:
        """The family's. From gaps alone, a calibrated model gives that of all its data."""
        if self._overall is not None and s == self.family.ss([]):
            s = self._overall
        return self.family.mle(s)

    def ss(self, xs: Batch[X | None], /) -> S:
        return self._on_present(self.family.ss, xs)

    def weighted_ss(self, xs: Batch[X | None], weights: Batch[Real], /) -> S:
        kept = self.present(xs)
        own = as_weights(weights, len(kept))[kept]
        return self._skip(lambda ys: self.family.weighted_ss(ys, own), xs, kept)

    def add_ss(self, s: S, xs: Batch[X | None], /) -> S:
        return self._on_present(lambda ys: self.family.add_ss(s, ys), xs)

    def remove_ss(self, s: S, xs: Batch[X | None], /) -> S:
        return self._on_present(lambda ys: self.family.remove_ss(s, ys), xs)

    def merge_ss(self, a: S, b: S, /) -> S:
        return self.family.merge_ss(a, b)

    def message_length(self, s: S, /) -> float:
        return message_length(self.family, s)

    def sample(self, theta: Theta, size: int, rng: np.random.Generator, /) -> Batch[X]:
        """Draws with no gaps: the model does not say how often they occur."""
        return sample(self.family, theta, size, rng)

    def calibrated(self, xs: Batch[X | None], /) -> Self:
        def on(ys: Batch[X]) -> Self:
            overall = self.family.ss(ys) if self._overall is None and len(ys) else self._overall
            return replace(self, family=calibrate(self.family, ys), _overall=overall)

        return self._on_present(on, xs)

    def _float_form(self, xs: Batch[X | None]) -> FloatForm[Theta, S] | None:
        kept = self.present(xs)
        form = self._skip(lambda ys: float_form(self.family, ys), xs, kept)
        return form and _spread_form(form, kept, lambda: self.mle(self.family.ss([])))


def _spread(lprs: Floats, kept: Bools) -> Floats:
    everywhere = np.zeros(len(kept))
    everywhere[kept] = lprs
    return everywhere


def _spread_form(
    form: FloatForm[Theta, S], kept: Bools, from_gaps: Callable[[], Theta]
) -> FloatForm[Theta, S]:
    """The form of the kept items, as a float form of all the items."""
    return FloatForm(
        tuple(block.spread(kept) for block in form.blocks),
        mle=lambda state: form.mle(state) if state.any() else from_gaps(),
        lprs=lambda theta: _spread(form.lprs(theta), kept),
        state=form.state,
        log_bases=lambda: _spread(form.log_bases(), kept),
    )


def missing(family: Family[X, Theta, S]) -> Missing[X, Theta, S]:
    """The family, skipping None, NaN, ``pd.NA`` and NaT. A row with any gap is skipped whole.

    To keep the other cells of such a row, put ``missing`` around each part of a ``product``.

    >>> from fmodel.models import Poisson
    >>> model = missing(Poisson())
    >>> model.mle(model.ss([2, None, 4, float("nan")]))
    3.0
    """
    require_family(family, "missing")
    return Missing(family)
