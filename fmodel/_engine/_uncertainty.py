"""Standard errors and intervals for the numbers of a theta, from the curvature of ``ll``.

The covariance of the mle is the inverse of the observed information, which is ``-ll``'s matrix of
second derivatives. An interval is Wald's, on a scale where the parameter has no bounds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from statistics import NormalDist
from typing import Any, TypeAlias, TypedDict

import numpy as np

from fmodel._engine._layouts import UNFIT
from fmodel.core import (
    Bools,
    CapabilityError,
    DataError,
    Description,
    Estimable,
    Floats,
    ParameterError,
    S,
    Theta,
    X,
    columns_in,
    composite,
    describe,
    require_capability,
    show,
    width_of,
)
from fmodel.core._support import proper_fraction

Loss: TypeAlias = Callable[[Floats], float]
"""How far ``ll`` at some numbers is below its peak. It is ``inf`` where they make no theta."""

_NEAR, _FAR = 1e-4, 2.0
"""The nats by which ``ll`` falls at the points that measure its curvature: if it is smooth, and if
it has corners, as a Laplace's has."""
_MOST_STRETCH = 1e9
"""A direction with so many times less information than a parameter has alone counts as flat."""


class Estimate(TypedDict):
    """One number of a theta, with its standard error and the ends of its interval."""

    name: str
    estimate: float
    se: float
    low: float
    high: float


def uncertainty(
    model: Estimable[X, Theta, S], s: S, level: float = 0.95, *, columns: Sequence[str] = ()
) -> list[Estimate]:
    """The mle's numbers, in order, each with its standard error and a confidence interval.

    An estimate on its bound, such as a rate of 0, has a standard error of 0 and the interval of the
    likelihood ratio. ``columns`` are the names of the data's columns, for naming the numbers, if
    the statistic was not made from a table.

    >>> from fmodel.models import Poisson
    >>> (rate,) = uncertainty(Poisson(), Poisson().ss([4] * 100))
    >>> [round(rate[key], 2) for key in ("estimate", "se", "low", "high")]
    [4.0, 0.2, 3.63, 4.41]
    """
    z = NormalDist().inv_cdf(0.5 + proper_fraction("level", level) / 2)
    require_capability(model, Estimable, "uncertainty")
    if columns and not len(set(columns)) == len(columns) == (width_of(model) or 1):
        raise ParameterError(f"columns must name each column once, not {show(columns)}")
    theta = model.mle(s)
    try:
        numbers = describe(model).numbers(theta, columns or columns_in(s, model))
    except (TypeError, ValueError):
        raise CapabilityError(
            f"the theta {show(theta)} is not made of numbers; give the model a description with "
            "parameters= and with_numbers="
        ) from None
    rows = zip(numbers.items(), _intervals(model, s, theta, z), strict=True)
    return [
        Estimate(name=name, estimate=x, se=se, low=low, high=high)
        for (name, x), (se, low, high) in rows
    ]


def interval_columns(
    model: Any, s: object, level: float | None, columns: Sequence[str]
) -> dict[str, float]:
    """What ``level=`` adds to a table of parts. A part that has no errors adds nothing."""
    if level is None:
        return {}
    proper_fraction("level", level)
    with suppress(DataError):
        found = uncertainty(model, s, level, columns=columns if width_of(model) else ())
        return {f"{own['name']}.{key}": own[key] for own in found for key in ("se", "low", "high")}
    return {}


def _intervals(model: Any, s: object, theta: object, z: float) -> Iterator[tuple[float, ...]]:
    """The standard error and the two ends for each number. Independent parts are taken in turn."""
    if (whole := composite(model)) is not None:
        for part, own, t in zip(
            whole.parts, whole.split_ss(s), whole.split_theta(theta), strict=True
        ):
            yield from _intervals(part, own, t, z)
        return
    said = describe(model)
    if not (named := said.numbers(theta)):
        return
    centre, peak = np.array(list(named.values())), float(model.ll(s, theta))
    if len(centre) == model.dof + 1 and centre.min() >= 0 and abs(centre.sum() - 1) < 1e-9:
        said = _as_shares(said, len(centre))

    def theta_of(numbers: Floats) -> object:
        return said.with_numbers(theta, numbers.tolist())

    def loss(numbers: Floats) -> float:
        with suppress(*UNFIT), np.errstate(all="ignore"):
            fall = peak - float(model.ll(s, theta_of(numbers)))
            return math.inf if math.isnan(fall) else fall
        return math.inf

    def projected(numbers: Floats) -> Floats:
        return np.array([*said.numbers(theta_of(numbers)).values()])

    if not math.isfinite(peak) or s == model.ss([]):
        raise singular(f"the items of {model} are too few, or have no spread")
    lows, highs = np.array(said.bounds(theta)) if said.bounds else _found_bounds(loss, centre)
    inside = (lows < centre) & (centre < highs)
    if said.standard_errors is not None:
        errors = np.array(said.standard_errors(s, theta))
    else:
        basis = _free_directions(projected, centre, inside, loss)
        if basis.shape[1] > model.dof:
            raise CapabilityError(
                f"theta has {basis.shape[1]} numbers that vary, but dof is {model.dof}; give the "
                "model a description whose with_numbers= ties them as the model does"
            )
        grain = sum(min(loss(centre + step), _FAR) for step in np.diag(np.spacing(centre))[inside])
        fall = min(max(_NEAR, 1e-9 * abs(peak), 100 * abs(grain)), _FAR)
        errors = _standard_errors(loss, centre, basis, fall)
    for j, (x, se, low, high) in enumerate(np.column_stack([centre, errors, lows, highs]).tolist()):
        if inside[j] or low == high:
            yield se, *_wald(x, z * se, low, high)
        else:
            step = np.eye(len(centre))[j] * (1 if x <= low else -1)
            if np.array_equal(projected(centre + step / 2), centre):  # others must take its share
                step += (centre == lows) / max(model.dof, 1)
            reach = _step_to(lambda move: loss(centre + move), step, z * z / 2, 1e-9)
            yield 0.0, *sorted([x, float(projected(centre + reach)[j])])


def _as_shares(said: Description[Theta], count: int) -> Description[Theta]:
    """Numbers that sum to 1 with one to spare are probabilities, whether or not it says so."""
    return replace(
        said,
        with_numbers=lambda theta, xs: said.with_numbers(theta, np.divide(xs, sum(xs)).tolist()),
        bounds=lambda _: ([0.0] * count, [1.0] * count),
    )


def singular(cause: str) -> DataError:
    """The error for a theta that the data does not fix."""
    return DataError(
        f"the information matrix is singular, so there are no standard errors: {cause}; "
        "add data, or use a model with fewer parameters"
    )


def _wald(x: float, half: float, low: float, high: float) -> tuple[float, float]:
    """The interval is symmetric in the log of the odds of the distances to the two bounds."""
    if half == 0 or (low == -math.inf and high == math.inf):
        return x - half, x + half
    below, above = x - low, high - x
    factor = math.exp(min(half * (1 / below + 1 / above), 700))
    if above == math.inf:
        return low + below / factor, low + below * factor
    if below == math.inf:
        return high - above * factor, high - above / factor
    span = high - low
    return low + span / (1 + above / below * factor), low + span / (1 + above / below / factor)


def _found_bounds(loss: Loss, centre: Floats) -> Floats:
    """The usual bounds, 0, -1 and 1, wherever a value just past one makes no theta."""

    def refuses(j: int, value: float) -> bool:
        return loss(np.where(np.arange(len(centre)) == j, value, centre)) == math.inf

    def ends(j: int, x: float) -> tuple[float, float]:
        nudge = 1e-6 * (abs(x) or 1e-3)
        lows = (end for end in (0.0, -1.0) if end <= x and refuses(j, end - min(nudge, 1e-6)))
        return next(lows, -math.inf), 1.0 if x <= 1 and refuses(j, 1 + 1e-6) else math.inf

    return np.array([ends(j, x) for j, x in enumerate(centre.tolist())]).T


def _step_to(loss: Loss, step: Floats, fall: float, slack: float = 0.5) -> Floats:
    """The multiple of a step at which the loss is about this much, by doubling and bisection."""
    short, long, size = 0.0, math.inf, 1.0
    for _ in range(400):
        if abs((found := loss(size * step)) - fall) <= slack * fall:
            break
        short, long = (size, long) if found < fall else (short, size)
        size = size * 4 if long == math.inf else size / 4 if short == 0 else (short + long) / 2
    else:
        size = short if long < math.inf else math.inf
    if not 0 < size < math.inf:
        raise singular("the likelihood is flat in some direction, or has no smooth peak")
    return size * step


def _free_directions(
    projected: Callable[[Floats], Floats], centre: Floats, inside: Bools, loss: Loss
) -> Floats:
    """Columns that span the moves of theta. ``with_numbers`` may tie numbers, or hold one fixed."""
    sizes = 1e-6 * np.where(centre == 0, 1.0, np.abs(centre))
    moves = [
        (projected(centre + step) - centre) / sizes
        if loss(centre + step) < math.inf
        else step / sizes
        for step in np.diag(sizes)[inside]
    ]
    if np.allclose(
        free := np.reshape(moves, (-1, len(centre))), np.eye(len(centre))[inside], atol=1e-4
    ):
        return np.diag(sizes)[:, inside]
    _, lengths, axes = np.linalg.svd(free, full_matrices=False)
    return np.asarray(axes[lengths > 1e-4] * sizes).T


def _standard_errors(loss: Loss, centre: Floats, basis: Floats, fall: float) -> Floats:
    """The basis is turned and stretched until the information in it is close to the identity.

    So strong correlations, as of a slope and an intercept, cost no digits.
    """

    def both_ways(step: Floats) -> float:
        return loss(centre + step) + loss(centre - step)

    stretch = 1.0
    for _ in range(6):
        basis = np.reshape([_step_to(both_ways, own, 2 * fall) for own in basis.T], basis.T.shape).T
        basis = (centre + basis.T - centre).T  # steps that doubles can take
        information = np.diag(falls := [both_ways(own) for own in basis.T])
        if fall < _FAR and any(
            abs(both_ways(2 * b) - 4 * f) > 0.2 * f for b, f in zip(basis.T, falls, strict=True)
        ):
            return _standard_errors(loss, centre, basis, _FAR)
        for i, j in combinations(range(len(falls)), 2):
            crossed = both_ways(basis[:, i] + basis[:, j]) - both_ways(basis[:, i] - basis[:, j])
            information[i, j] = information[j, i] = crossed / 4
        if not np.isfinite(information).all():
            break
        curvatures, axes = np.linalg.eigh(information / (2 * fall))
        if (stretch := stretch / abs(curvatures).min(initial=1).clip(1e-30)) > _MOST_STRETCH:
            break
        basis = basis @ axes / np.sqrt(np.abs(curvatures))
        if curvatures.min(initial=1) > 0.05:
            return np.asarray(np.hypot.reduce(basis, axis=1, initial=0) / math.sqrt(2 * fall))
    raise singular("the likelihood is flat in some direction, or has no smooth peak")
