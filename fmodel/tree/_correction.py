"""What out-of-bag rows teach a forest about how sure to be.

    p(x) = (1 - strays) * (the row's own distribution) + strays * (that of all the rows)

The row's own distribution is the model's at the merged theta, made sharper or flatter. Each class
has its lift over all the rows raised to a power. A number has its spread multiplied by a scale and
raised to a power, in a family that has a spread to spare: Student's t for real numbers, the gamma
for positive ones, and the negative binomial for counts.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from fmodel._engine import Law, law_at, mixed, of_scipy
from fmodel.core import Floats, ModelType, S, Theta, X, describe, means_of, width_of
from fmodel.core._batches import Items, reals, take

Kind = Literal["own", "classes", "t", "gamma", "nbinom"]

_COVERED = 0.89
"""Skewed errors are no t, so its scale is at last set for the 90% intervals to cover this share out
of bag. The whole forest errs less than the trees that left a row out, and covers a point more."""
_MOST_NOISE = 1.4  # as a factor on a spread; with no limit, noise alone could explain every error


@dataclass(frozen=True)
class Correction:
    """Wherever thetas are given, the last is that of all the rows."""

    kind: Kind
    strays: float
    power: float = 1.0
    scale: float = 1.0
    df: float = 10.0

    def chances(self, shares: Floats, anywhere: Floats) -> Floats:
        """The probabilities of the labels, from each row's own and from those of all the rows."""
        lifts = shares / np.maximum(anywhere, 1e-300)
        own = anywhere * (lifts / lifts.max(axis=1, keepdims=True)) ** self.power
        own /= own.sum(axis=1, keepdims=True)
        return np.asarray(own + self.strays * (anywhere - own))

    def law(self, model: ModelType[X, Theta, S], thetas: Sequence[Theta], shifts: Floats) -> Law:
        if self.kind == "own":
            law = law_at(model, thetas)
        else:
            family, *parameters = self._spread(*moments(model, thetas, shifts))
            law = of_scipy(family(*parameters))
        return law_with_strays(law, np.full(len(thetas) - 1, self.strays))

    def _spread(self, means: Floats, sds: Floats, noise: Floats | float = 0.0) -> tuple[Any, ...]:
        """A family of SciPy's, and its parameters for each theta."""
        from scipy import stats

        sds = self.scale * sds[-1] * (sds / sds[-1]) ** self.power
        if self.kind == "t":
            return stats.t, self.df, means, np.minimum(np.sqrt(sds**2 + noise), _MOST_NOISE * sds)
        means, variances = np.maximum(means, 1e-9 * means[-1]), sds**2
        if self.kind == "gamma":
            return stats.gamma, means**2 / variances, 0.0, variances / means
        return stats.nbinom, means**2 / variances, means / (means + variances)


@np.errstate(invalid="ignore")
def moments(
    model: ModelType[X, Theta, S], thetas: Sequence[Theta], shifts: Floats | float = 0.0
) -> Floats:
    """The means, each moved by its shift times its sd; and the sds.

    Under two heavy tails the sd says little and may not exist, so the central spread caps it.
    """
    distribution: Any = describe(model).distribution
    means, variances = (frozen := distribution(thetas)).stats("mv")
    if not np.all(frozen.support()[0] > -np.inf):  # it is NaN for a theta with no spread
        central = np.nan_to_num(frozen.ppf(0.84) - frozen.ppf(0.16)) / 2
        variances = np.fmin(variances, 2 * central**2)
        means = means if np.isfinite(means).all() else means_of(model, thetas)
    sds = np.sqrt(np.maximum(variances, 1e-14 * variances[-1]))
    return np.array([means + shifts * sds, sds])


def means_at(model: ModelType[X, Theta, S], thetas: Sequence[Theta], shifts: Floats) -> Floats:
    return moments(model, thetas, shifts)[0] if shifts.any() else means_of(model, thetas)


def kinds(model: ModelType[X, Theta, S], theta: Theta) -> list[Kind]:
    """A skewed family is not always better than the model's own, so they compete."""
    said = describe(model)
    frozen: Any = None if said.labels or not said.distribution else said.distribution([theta])
    if frozen is None or width_of(model) or not 0 < frozen.std()[0] < np.inf:
        return ["own"]
    support = tuple(np.ravel(frozen.support()))
    if support == (0, np.inf):
        return ["own", "nbinom" if said.support == "counts" else "gamma"]
    return ["t" if support == (-np.inf, np.inf) else "own"]


@np.errstate(all="ignore")
def likeliest(
    kind: Kind, lprs: Callable[[Correction], Floats], weights: Floats
) -> tuple[float, Correction]:
    """The greatest mean of the log-densities, and the correction that has it."""
    from scipy import optimize, special

    def at(free: Floats) -> Correction:
        power, scale, df = np.exp(np.pad(free[1:], (0, 4 - len(free)))).tolist()
        return Correction(kind, float(special.expit(free[0] - 5)), power, scale, 2 + 4 * df)

    def loss(free: Floats) -> float:
        """A weak prior holds each number near its start."""
        return float((free @ free / 4 - weights @ np.fmax(lprs(at(free)), -700)) / weights.sum())

    start = np.zeros({"own": 1, "classes": 2, "t": 4}.get(kind, 3))
    # With a high power, tied numbers would get a spike, at the cost of all the others.
    bounds = [(-12, 5), (-5, 0.2 if kind in ("t", "gamma") else 5), (-9, 9), (-9, 5)][: len(start)]
    best = at(optimize.minimize(loss, start, bounds=bounds, tol=1e-4).x)
    return float(np.average(lprs(best), weights=weights)), best


def fitted(
    model: ModelType[X, Theta, S],
    thetas: Sequence[Theta],
    shifts: Floats,
    noise: Floats,
    xs: Items[X],
    weights: Floats,
) -> tuple[float, Correction]:
    """``likeliest`` of all the kinds that suit the model, for an item under each theta.

    ``noise`` is a variance in each mean that the means of new rows will not have.
    """
    both = np.concatenate([np.arange(len(xs)), np.full(len(xs), len(xs))])
    twice = take(xs, np.tile(np.arange(len(xs)), 2))
    own = cache(lambda: law_at(model, thetas).lprs(both, twice))
    known = cache(lambda: np.vstack([moments(model, thetas, shifts), noise])[:, both])

    def lprs(c: Correction) -> Floats:
        if c.kind == "own":
            found = own()
        else:
            family, *parameters = c._spread(*known())
            density = family.logpmf if c.kind == "nbinom" else family.logpdf
            found = density(reals(twice), *parameters)
        joint = found.reshape(2, -1) + np.log([[1 - c.strays], [c.strays]])
        return np.asarray(np.logaddexp(*joint))

    fits = (likeliest(kind, lprs, weights) for kind in kinds(model, thetas[-1]))
    score, best = max(fits, key=lambda fit: fit[0])
    if best.kind != "t":
        return score, best

    def covers(c: Correction) -> bool:
        family, *parameters = c._spread(*known())
        levels = [1 - c.strays, c.strays] @ family.cdf(reals(twice), *parameters).reshape(2, -1)
        return bool(np.average(abs(levels - 0.5) < 0.45, weights=weights) >= _COVERED)

    wider = [replace(best, scale=best.scale * 2 ** (step / 32)) for step in range(-32, 96)]
    best = wider[bisect_left(wider, True, hi=len(wider) - 1, key=covers)]
    return float(np.average(lprs(best), weights=weights)), best


def law_with_strays(law: Law, strays: Floats) -> Law:
    """Each of the distributions but the last, mixed with the last, which is that of all rows."""
    parts = np.column_stack([np.arange(len(strays)), np.full(len(strays), len(strays))])
    return mixed(law, parts, np.column_stack([1 - strays, strays]))
