"""What out-of-bag rows teach a forest about how sure to be.

    p(x) = (1 - strays) * (the row's own distribution) + strays * (that of all the rows)

The row's own distribution is the model's at the merged theta, made sharper or flatter. Classes have
their probabilities raised to a power. A number keeps its mean, and has its spread multiplied by a
scale and raised to a power, in a family that has a spread to spare: Student's t for real numbers,
the gamma for positive ones, and the negative binomial for counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from fmodel._engine import Law, law_at, of_scipy
from fmodel.core import Floats, ModelType, S, Theta, X, describe, width_of
from fmodel.core._batches import Items, reals, take
from fmodel.tree._posterior import law_with_strays

Kind = Literal["own", "classes", "t", "gamma", "nbinom"]

_COVERED = 0.89
"""Skewed errors are no t, so its scale is at last set for the 90% intervals to cover this share out
of bag. The whole forest errs less than the trees that left a row out, and covers a point more."""


@dataclass(frozen=True)
class Correction:
    """Wherever thetas are given, the last is that of all the rows."""

    kind: Kind
    strays: float
    power: float = 1.0
    scale: float = 1.0
    df: float = 10.0

    def weights(self, shares: Floats) -> Floats:
        """For each row: the weights of its parts, from their shares, and then that of strays."""
        own = shares**self.power
        own *= (1 - self.strays) / own.sum(axis=1, keepdims=True)
        return np.column_stack([own, np.full(len(own), self.strays)])

    def law(self, model: ModelType[X, Theta, S], thetas: Sequence[Theta]) -> Law:
        if self.kind == "own":
            law = law_at(model, thetas)
        else:
            family, *parameters = self._spread(*_moments(model, thetas))
            law = of_scipy(family(*parameters))
        return law_with_strays(law, np.full(len(thetas) - 1, self.strays))

    def _spread(self, means: Floats, sds: Floats) -> tuple[Any, ...]:
        """A family of SciPy's, and its parameters for each theta."""
        from scipy import stats

        sds = self.scale * sds[-1] * (sds / sds[-1]) ** self.power
        if self.kind == "t":
            return stats.t, self.df, means, sds
        means, variances = np.maximum(means, 1e-9 * means[-1]), sds**2
        if self.kind == "gamma":
            return stats.gamma, means**2 / variances, 0.0, variances / means
        return stats.nbinom, means**2 / variances, means / (means + variances)


def _moments(model: ModelType[X, Theta, S], thetas: Sequence[Theta]) -> tuple[Floats, Floats]:
    distribution: Any = describe(model).distribution
    means, variances = distribution(thetas).stats("mv")
    return means, np.sqrt(np.maximum(variances, 1e-14 * variances[-1]))


def _kinds(model: ModelType[X, Theta, S], theta: Theta) -> list[Kind]:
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
    best = at(optimize.minimize(loss, start, bounds=bounds, tol=1e-5).x)
    return float(np.average(lprs(best), weights=weights)), best


def fitted(
    model: ModelType[X, Theta, S], thetas: Sequence[Theta], xs: Items[X], weights: Floats
) -> tuple[float, Correction]:
    """``likeliest`` of all the kinds that suit the model, for an item under each theta."""
    both = np.concatenate([np.arange(len(xs)), np.full(len(xs), len(xs))])
    twice = take(xs, np.tile(np.arange(len(xs)), 2))
    own = cache(lambda: law_at(model, thetas).lprs(both, twice))
    moments = cache(lambda: [row[both] for row in _moments(model, thetas)])

    def lprs(c: Correction) -> Floats:
        if c.kind == "own":
            found = own()
        else:
            family, *parameters = c._spread(*moments())
            density = family.logpmf if c.kind == "nbinom" else family.logpdf
            found = density(reals(twice), *parameters)
        joint = found.reshape(2, -1) + np.log([[1 - c.strays], [c.strays]])
        return np.asarray(np.logaddexp(*joint))

    fits = (likeliest(kind, lprs, weights) for kind in _kinds(model, thetas[-1]))
    score, best = max(fits, key=lambda fit: fit[0])
    if best.kind != "t":
        return score, best
    family, df, means, scales = best._spread(*moments())
    misses = abs(reals(twice) - means)[: len(xs)] / scales[: len(xs)]
    order = misses.argsort()
    edge = misses[order[weights[order].cumsum().searchsorted(_COVERED * weights.sum())]]
    best = replace(best, scale=best.scale * max(float(edge / family.ppf(0.95, df)), 0.5))
    return float(np.average(lprs(best), weights=weights)), best
