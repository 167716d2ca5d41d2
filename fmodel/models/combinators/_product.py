"""Independent parts side by side: ``lpr = lpr_1 + lpr_2 + ...``, each on its own columns."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, Generic, Self, TypeVar, cast, final

import numpy as np

from fmodel._engine import Bell, FloatForm, float_form, quadratic
from fmodel.core import (
    Batch,
    Bools,
    DataError,
    Family,
    Floats,
    ItemError,
    ParameterError,
    Real,
    Rows,
    calibrate,
    message_length,
    present,
    sample,
    show,
)
from fmodel.core._batches import Column, as_rows, object_column
from fmodel.models.families import require_family, width_of

Thetas = TypeVar("Thetas", bound=tuple[object, ...])
Ss = TypeVar("Ss", bound=tuple[object, ...])
T = TypeVar("T")
Part = Family[Any, Any, Any]  # Python cannot map over a tuple of types; `product` restores them
Cells = Batch[object]


@final
@dataclass(frozen=True)
class Product(Generic[Thetas, Ss]):
    """What ``product`` returns. Its theta and its statistic are tuples, with one entry a part."""

    _parts: tuple[Part, ...]

    def __post_init__(self) -> None:
        if not self._parts:
            raise ParameterError("a product needs at least one part")
        for part in self._parts:
            require_family(part, "product")

    def __repr__(self) -> str:
        return f"product({', '.join(map(repr, self._parts))})"

    @property
    def dof(self) -> int:
        return sum(part.dof for part in self._parts)

    @property
    def width(self) -> int:
        return sum(width_of(part) or 1 for part in self._parts)

    def _spans(self) -> list[slice]:
        """The columns of each part."""
        ends = accumulate((width_of(part) or 1 for part in self._parts), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def _zip(self, *tuples: Sequence[object]) -> Iterator[tuple[Any, ...]]:
        """Each part, with its entry in each theta or statistic."""
        for entries in tuples:
            if not isinstance(entries, tuple | list) or len(entries) != len(self._parts):
                raise DataError(f"{self} needs a tuple with one entry a part, not {show(entries)}")
        return zip(self._parts, *tuples, strict=True)

    def _map(
        self, function: Callable[..., T], xs: Batch[Cells], *tuples: Sequence[object]
    ) -> tuple[T, ...]:
        """``function(part, its columns, its entries...)`` for each part."""
        table, results = as_rows(xs, self.width), []
        for part, span, *entries in self._zip(self._spans(), *tuples):
            own = Rows(table.names[span], table.columns[span])
            try:
                results.append(function(part, own if width_of(part) else own.columns[0], *entries))
            except ItemError as error:
                raise ItemError(
                    error.index, error.complaint, error.column or own.names[0]
                ) from None
        return tuple(results)

    def lpr(self, theta: Thetas, x: Cells, /) -> float:
        return float(self.lprs(theta, [x])[0])

    def lprs(self, theta: Thetas, xs: Batch[Cells], /) -> Floats:
        return _total(self._map(lambda part, own, t: part.lprs(t, own), xs, theta))

    def ll(self, s: Ss, theta: Thetas, /) -> float:
        lls: list[float] = [part.ll(own, t) for part, own, t in self._zip(s, theta)]
        return -math.inf if -math.inf in lls else sum(lls)

    def mle(self, s: Ss, /) -> Thetas:
        return cast(Thetas, tuple(part.mle(own) for part, own in self._zip(s)))

    def ss(self, xs: Batch[Cells], /) -> Ss:
        return cast(Ss, self._map(lambda part, own: part.ss(own), xs))

    def weighted_ss(self, xs: Batch[Cells], weights: Batch[Real], /) -> Ss:
        return cast(Ss, self._map(lambda part, own: part.weighted_ss(own, weights), xs))

    def add_ss(self, s: Ss, xs: Batch[Cells], /) -> Ss:
        return cast(Ss, self._map(lambda part, own, t: part.add_ss(t, own), xs, s))

    def remove_ss(self, s: Ss, xs: Batch[Cells], /) -> Ss:
        return cast(Ss, self._map(lambda part, own, t: part.remove_ss(t, own), xs, s))

    def merge_ss(self, a: Ss, b: Ss, /) -> Ss:
        return cast(Ss, tuple(part.merge_ss(x, y) for part, x, y in self._zip(a, b)))

    def message_length(self, s: Ss, /) -> float:
        return sum(message_length(part, own) for part, own in self._zip(s))

    def calibrated(self, xs: Batch[Cells], /) -> Self:
        return replace(self, _parts=self._map(calibrate, xs))

    def present(self, xs: Batch[Cells], /) -> Bools:
        """A row is skipped only if every part skips it."""
        return reduce(np.logical_or, self._map(present, xs))

    def bell(self, theta: Thetas, /) -> Bell:
        from scipy.linalg import block_diag

        bells = [quadratic(part).bell(own) for part, own in self._zip(theta)]
        peaks, centres, axes = zip(*bells, strict=True)
        return Bell(sum(peaks), np.concatenate(centres), block_diag(*axes))

    def mle_of_moments(self, mean: Floats, covariance: Floats, /) -> Thetas:
        thetas = (
            quadratic(part).mle_of_moments(mean[span], covariance[span, span])
            for part, span in self._zip(self._spans())
        )
        return cast(Thetas, tuple(thetas))

    def sample(self, theta: Thetas, size: int, rng: np.random.Generator, /) -> Rows:
        columns: list[Column] = []
        for part, own in self._zip(theta):
            draws = sample(part, own, size, rng)
            if width := width_of(part):
                columns += as_rows(draws, width).columns
            else:
                flat = isinstance(draws, np.ndarray) and draws.ndim == 1
                columns.append(np.asarray(draws) if flat else object_column(draws))
        return Rows(tuple(map(str, range(len(columns)))), tuple(columns))

    def _float_form(self, xs: Batch[Cells]) -> FloatForm[Thetas, Ss] | None:
        forms = [form for form in self._map(float_form, xs) if form is not None]
        if len(forms) < len(self._parts):
            return None
        cuts = list(accumulate(form.width for form in forms))[:-1]

        def mle(state: Floats) -> Thetas:
            states = zip(forms, np.split(state, cuts), strict=True)
            return cast(Thetas, tuple(form.mle(own) for form, own in states))

        def lprs(theta: Thetas) -> Floats:
            return _total([form.lprs(own) for form, own in zip(forms, theta, strict=True)])

        return FloatForm(
            tuple(block for form in forms for block in form.blocks),
            mle,
            lprs,
            lambda s: np.concatenate([f.state(own) for f, own in zip(forms, s, strict=True)]),
            lambda: _total([f.log_bases() for f in forms]),
        )


def _total(lprs: Sequence[Floats]) -> Floats:
    """The sum, in which what one part rules out stays out, whatever point mass another has."""
    with np.errstate(invalid="ignore"):
        total = reduce(np.add, lprs)
    if np.isnan(total).any():
        return np.where(np.equal(lprs, -math.inf).any(axis=0), -math.inf, total)
    return total
