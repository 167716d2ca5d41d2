"""The search for the theta of greatest likelihood, where no formula gives it.

It works on a scale without bounds: the log of a number's distance to its bound, or of the odds of
its distances to two. Newton's method takes a few steps from a nearby theta. Where the likelihood
has corners or edges it stalls, and SciPy's simplex method takes over.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any, Generic, TypeAlias

import numpy as np

from fmodel._engine import UNFIT
from fmodel.core import DataError, Description, Floats, ParameterError, Theta, show
from fmodel.core._support import ArrayValue

Loss: TypeAlias = Callable[[Floats], float]

_PLAIN = Description[Any]()
_GAIN = 1e-11  # nats an item; a search ends when it can gain no more than this
_PROBE = 1e-4  # the step of a finite difference, in units in which the curvature is 1
_MOST_LOSS = 1e15  # nats an item; no real peak is so high or so low
_SHORTER = [4.0**-k for k in range(12)]
_LONG_STEPS = np.outer([1, -1], 4.0 ** np.arange(-8, 24)).ravel()


@dataclass(frozen=True, eq=False)
class ThetaSpace(ArrayValue, Generic[Theta]):
    """The thetas of the same shape as ``start``, whose numbers lie between two bounds."""

    start: Theta
    lowest: tuple[float, ...]
    highest: tuple[float, ...]

    def peak(
        self,
        ll: Callable[[Theta], float],
        near: Theta | None,
        degenerate: Callable[[Theta], bool] = lambda theta: False,
    ) -> tuple[Theta, bool]:
        """The best theta that was found, and whether it is a peak. ``ll`` is a mean over items.

        The search gives up if it settles into thetas that are ``degenerate``.
        """

        @cache
        def loss_of(*numbers: float) -> float:
            try:
                found = ll(self._theta(numbers))
            except (*UNFIT, TypeError):  # a power of a negative number is complex
                return math.inf
            return -found if math.isfinite(found) else math.inf

        def loss(point: Floats) -> float:
            return loss_of(*self._numbers(point))

        with np.errstate(all="ignore"):
            point = self._origin if near is None else self._near(loss, self._point(near))
            if loss(point) == math.inf:
                with suppress(OverflowError):
                    ll(self.start)  # so that the user's error, or a NaN, is reported
            point, converged = _minimum(
                loss, point, lambda at: degenerate(self._theta(self._numbers(at)))
            )
            numbers, least = self._numbers(point), loss(point)
            for j, ends in enumerate(zip(self.lowest, self.highest, strict=True)):
                end = min(ends, key=lambda bound: abs(bound - numbers[j]))
                if math.isfinite(end) and loss_of(*(on := _with(numbers, j, end))) <= least:
                    numbers = on  # the scale of the search can only approach a bound
                # A spike that is as narrow as rounding allows is no peak.
                nudged = (_with(numbers, j, numbers[j] * (1 + by)) for by in (1e-13, -1e-13))
                converged = converged and any(loss_of(*own) < least + 1e-3 for own in nudged)
        return self._theta(numbers), converged and abs(least) < _MOST_LOSS

    @cached_property
    def _theta(self) -> Callable[[Sequence[float]], Theta]:
        """The theta of some numbers. A flat tuple is made directly, since that is far quicker."""
        if isinstance(self.start, tuple) and all(isinstance(x, int | float) for x in self.start):
            make: Callable[[Sequence[float]], Theta] = getattr(
                self.start, "_make", type(self.start)
            )
            return make
        return partial(_PLAIN.with_numbers, self.start)

    @cached_property
    def _origin(self) -> Floats:
        return self._point(self.start)

    def _near(self, loss: Loss, point: Floats) -> Floats:
        """Close to a bound the loss is level, and hides a peak further in. So step back from it."""
        for j in np.flatnonzero(abs(point - self._origin) > 5).tolist():
            back = point.copy()
            back[j] = self._origin[j] + math.copysign(3, point[j] - self._origin[j])
            point = back if loss(back) < loss(point) + 0.1 else point
        return min(point, self._origin, key=loss)

    def _point(self, theta: Theta) -> Floats:
        def free(x: float, low: float, high: float) -> float:
            room = min(high - low, 1.0) / 1000  # for a number that is on its bound
            logs = [math.log(gap or room) if gap < math.inf else 0.0 for gap in (x - low, high - x)]
            return x if (low, high) == (-math.inf, math.inf) else logs[0] - logs[1]

        return np.array(list(map(free, _PLAIN.numbers(theta).values(), self.lowest, self.highest)))

    def _numbers(self, point: Floats) -> list[float]:
        def bounded(u: float, low: float, high: float) -> float:
            odds = math.exp(min(max(u, -700), 700))
            if high == math.inf:
                return u if low == -math.inf else low + odds
            if low == -math.inf:
                return high - 1 / odds
            return min(low + (high - low) / (1 + 1 / odds), high)

        return list(map(bounded, point.tolist(), self.lowest, self.highest))


def _with(numbers: list[float], j: int, number: float) -> list[float]:
    return [*numbers[:j], number, *numbers[j + 1 :]]


def theta_space(start: Theta, bounds: tuple[object, object] | None) -> ThetaSpace[Theta]:
    """A user's ``start=`` and ``bounds=``, checked."""
    try:
        x = np.array([*_PLAIN.numbers(start).values()])
        ends = (x - np.inf, x + np.inf) if bounds is None else bounds
        low, high = (np.array([*_PLAIN.numbers(end).values()]) for end in ends)
        fine = len(low) == len(high) == len(x) > 0 and np.isfinite(x).all() and (low < high).all()
    except (TypeError, ValueError):
        fine = False
    if not fine:
        raise ParameterError(
            "start must be a theta of finite numbers, and bounds a lower and a higher theta of the "
            f"same shape, but they are {show(start)} and {show(bounds)}"
        )
    if not ((low <= x) & (x <= high)).all():
        raise ParameterError(f"start is {start!r}, which is outside its bounds {bounds!r}")
    return ThetaSpace(start, tuple(low.tolist()), tuple(high.tolist()))


def no_peak(theta: object) -> DataError:
    return DataError(
        f"the fit did not converge: it stopped at theta = {theta!r}, where the likelihood has no "
        "peak; if many items are tied, use model.calibrated(xs), and else give a nearer start, or "
        "bounds that keep the likelihood finite"
    )


def _minimum(
    loss: Loss, point: Floats, degenerate: Callable[[Floats], bool]
) -> tuple[Floats, bool]:
    for _ in range(5):
        point, basis, converged = _newton(loss, point, degenerate)
        if converged or degenerate(point):
            return point, converged
        from scipy.optimize import minimize

        stalled = loss(point)
        trials = (point + step * axis for axis in np.eye(len(point)) for step in _LONG_STEPS)
        if loss(point := min(point, *trials, key=loss)) == math.inf:
            break
        simplex = np.vstack([point, point + basis.T / 10])
        options: Any = {"initial_simplex": simplex, "xatol": math.inf, "fatol": _GAIN / 100}
        point = minimize(loss, point, method="Nelder-Mead", options=options).x
        if loss(point) > stalled - 100 * _GAIN:
            return point, True
    return point, False


def _newton(
    loss: Loss, point: Floats, degenerate: Callable[[Floats], bool]
) -> tuple[Floats, Floats, bool]:
    """Each step turns and stretches the basis, so that the curvature in it is about 1."""
    basis = np.eye(len(point))
    for turn in range(40):
        if (least := loss(point)) == math.inf or (turn > 5 and degenerate(point)):
            break
        steps = _PROBE * basis.T
        up, down = (np.array([loss(point + step) for step in own]) for own in (steps, -steps))
        unit = max(abs(least) / 100, 1.0)  # a large loss has large rounding errors
        slopes, hessian = (up - down) / (2 * _PROBE * unit), np.diag(up + down - 2 * least)
        sizes = (abs(hessian.diagonal()) / (_PROBE**2 * unit) + slopes**2 / 100).clip(1e-6, 1e6)
        if turn < 8 and not 1e-5 < sizes.min() <= sizes.max() < 1e5:
            basis = basis / np.sqrt(sizes)  # a number's units may be far from those of its probe
            continue
        for i, j in combinations(range(len(point)), 2):
            crossed = loss(point + steps[i] + steps[j]) - up[i] - up[j] + least
            hessian[i, j] = hessian[j, i] = crossed
        if not np.isfinite(hessian).all():
            break
        curvatures, axes = np.linalg.eigh(hessian / (_PROBE**2 * unit))
        change = axes / np.sqrt(abs(curvatures).clip(1e-3))
        turned, slopes = basis @ change, slopes @ change
        gain, move = slopes @ slopes / 2, turned @ slopes
        better = (own for size in _SHORTER if loss(own := point - size * move) < least)
        if (found := next(better, None)) is None or gain < _GAIN:
            return point if found is None else found, basis, gain < 1000 * _GAIN
        point, basis = found, turned
    return point, basis, False
