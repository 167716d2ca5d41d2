"""What the Gaussian families share: their base, and the likelihood and evidence of residuals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from fmodel._engine import MOMENTS, Block, BuiltinFormulas, FloatForm, larger, lgamma, log
from fmodel.core import Batch, Floats, Real, Theta, X_contra
from fmodel.core._batches import reals
from fmodel.models.families._calibration import ROUNDING_SD, Units, log_scales
from fmodel.models.families._coded_family import CodedFamily
from fmodel.models.families._prior import Prior
from fmodel.models.families._triangle import diagonal
from fmodel.models.statistics import Moments, no_moments, ratio

LOG_ROOT_TAU = math.log(math.tau) / 2


def normal_ll(n: float, squares: tuple[int, int], sd: float) -> float:
    """The log-likelihood of ``n`` residuals, from the exact fraction that their squares sum to."""
    top, bottom = squares
    if sd == 0:
        return -math.inf if top else math.inf if n else 0.0
    a, b = sd.as_integer_ratio()
    return -ratio(top * b * b, 2 * bottom * a * a) - n * (math.log(sd) + LOG_ROOT_TAU)


def normal_log_volume(log_extent: float, resolution: float, means: int = 1) -> float:
    """For ``wallace_freeman``: a prior flat in ``ln sd``, and in each mean over the extent."""
    entropy = LOG_ROOT_TAU + 0.5  # the cost an item at the mle is ln sd plus this
    return means * (log_extent + entropy) + log_scales(log_extent, resolution) + math.log(2) / 2


def least_variance(resolution: float | None, units: Units) -> float:
    """The variance of rounding, in the units of a float form. With no resolution it is near 0."""
    return max(((resolution or 0.0) * ROUNDING_SD / units.scale) ** 2, 1e-300)


def floored_cost(n: Floats | float, squares: Floats, least: float) -> Floats:
    """The least ``-ll`` over variances from ``least`` up, less ``n * LOG_ROOT_TAU``."""
    variance = squares / n
    floored = larger(variance, least)
    return n / 2 * (log(floored) + variance / floored)


def occam_cost(before: Floats | float, n: Floats, lost: int) -> Floats:
    """What averaging over a precision costs, beyond the best fit to the prior and the items.

    The prior is worth ``before`` items, of which ``lost`` go to other columns. It rises with n.
    """
    after = before + n
    gained = after / 2 * (log(after / 2) - 1) - before / 2 * (log(before / 2) - 1)
    cost: Floats = gained - lgamma((after - lost) / 2) + lgamma((before - lost) / 2)
    return cost


def known_sd_weight(weight: float, variance: Floats) -> Floats:
    """The items that a prior on the mean is worth, where its variance is in units of a known sd.

    So the mean may stray as far as the data does, however small the sd.
    """
    return weight / larger(variance, 1.0)


def variance_evidence(
    n: Floats, squares: Floats, variance: Floats, least: float, weight: float
) -> Floats:
    """``-log_evidence`` of n residuals, under an inverse gamma prior about this variance.

    It is written as the best fit to the prior and the residuals together, plus a term in n alone.
    The floor holds for that fit too, so ties gain no more than they do at the mle.
    """
    floored = larger(variance, least)
    together = floored_cost(weight + n, weight * floored + squares, least)
    alone = weight / 2 * (log(floored) + 1)
    cost: Floats = together - alone + occam_cost(weight, n, 0)
    return cost


def posterior_sd(
    n: float, pooled: float, prior: float, resolution: float | None, weights: Sequence[float]
) -> float:
    """The sd at the posterior mean of the precision, after n items.

    ``prior`` is the sd of the prior's residuals. ``pooled`` is that of the items together with
    ``weights[0]`` of the prior's, whose share of the squares is here replaced by their full one.
    """
    least, (on_mean, on_variance) = (resolution or 0.0) * ROUNDING_SD, weights
    unit = max(pooled, prior, least)  # so that no square overflows
    squares = (on_mean + n) * (pooled / unit) ** 2 - on_mean * (prior / unit) ** 2
    squares += on_variance * (max(prior, least) / unit) ** 2
    return max(unit * math.sqrt(max(squares, 0) / (on_variance + n)), least)


def moments_state(s: Moments, units: Sequence[Units]) -> Floats:
    """The state of some moments, in these units. Each number is rounded once.

    A diagonal statistic gives products of 0 between its columns.
    """
    n, k = s.numerators[0], len(units)
    state = np.zeros(diagonal(k, k))
    if not n:
        return state
    state[0] = s.n
    scales = [unit.scale.as_integer_ratio() for unit in units]
    for i, j in s._pairs()[1:]:
        a, b = scales[j - 1]
        if i == 0:
            top, bottom = units[j - 1].origin.as_integer_ratio()
            state[j] = ratio((s.numerators[j] * bottom - top * n) * b, n * bottom * a)
        else:
            c, d = scales[i - 1]
            state[diagonal(k, i - 1) + j - i] = ratio(
                s._centred(i, j) * b * d, n * a * c << s.scale
            )
    return state


def moments_of(state: Floats, units: Sequence[Units]) -> Moments:
    """The exact statistic that a state stands for."""
    n, *rest = map(Fraction, state.tolist())
    empty, sizes = no_moments(len(units)), [Fraction(1), *(Fraction(u.scale) for u in units)]
    scaled = [x * sizes[i] * sizes[j] for x, (i, j) in zip(rest, empty._pairs()[1:], strict=True)]
    means = [Fraction(unit.origin) + x for unit, x in zip(units, scaled, strict=False)]
    return empty._of_centred(n, means, scaled[len(units) :])


def prior_mean_and_sd(prior: Prior[Moments] | None, column: int) -> tuple[float, ...]:
    """The mean and the sd of a prior's column, which a float form's units must also suit."""
    return () if prior is None else (prior.imagined.mean(column), prior.imagined.sd(column))


def sd_within(sizes: Sequence[float], sds: Sequence[float], overall: float, least: float) -> float:
    """The pooled sd within some parts. Single items show none, and so get the overall one."""
    total = math.fsum(sizes)
    within = math.hypot(*(sd * math.sqrt(n / total) for n, sd in zip(sizes, sds, strict=True)))
    return max(within if within or max(sizes) > 1 else overall, least)


@dataclass(frozen=True, repr=False)
class MomentsFamily(CodedFamily[X_contra, Theta, Moments]):
    """Its items are Gaussian columns, and its state is their moments in units of its choice."""

    def _form_in(
        self,
        units: Sequence[Units],
        rows: Floats,
        formulas: BuiltinFormulas,
        constants: Sequence[float],
        mle: Callable[[Floats], Theta],
        fitted_lprs: Callable[[Floats, Floats, Floats], Floats] | None = None,
    ) -> FloatForm[Theta, Moments]:
        """The form of one block, whose costs and code leave out the scales."""

        def state(s: Moments) -> Floats:
            return moments_state(self._own(s), units)

        origins, scales = np.array(units).T
        left_out = sum(math.log(unit.scale) + LOG_ROOT_TAU for unit in units)
        with np.errstate(over="ignore"):
            items = (rows - origins) / scales
        block = Block(
            MOMENTS,
            items,
            diagonal(len(units), len(units)),
            formulas,
            [*constants, *self._weights],
            self._code and self._code.without(left_out),
            self._block_prior(state),
            fitted_lprs,
            left_out,
            units=lambda: (origins, np.diag(1 / scales)),
        )
        return FloatForm((block,), mle, state)


@dataclass(frozen=True, repr=False)
class ScalarMomentsFamily(MomentsFamily[Real, Theta]):
    """An item is one real number."""

    width: ClassVar[None] = None
    _empty = no_moments(1)

    def _read(self, xs: Batch[Real]) -> Floats:
        return reals(xs)

    def add_ss(self, s: Moments, xs: Batch[Real], /) -> Moments:
        return _step(s, xs, 1) or super().add_ss(s, xs)

    def remove_ss(self, s: Moments, xs: Batch[Real], /) -> Moments:
        return _step(s, xs, -1) or super().remove_ss(s, xs)

    def _own(self, s: Moments) -> Moments:
        return s if type(s) is Moments and len(s.numerators) == 3 else super()._own(s)

    @staticmethod
    def _squares(s: Moments, mean: float) -> tuple[int, int]:
        """The sum of ``(x - mean) ** 2``, as a fraction."""
        n, total, squares = s.numerators
        a, b = mean.as_integer_ratio()
        top = (squares * b - 2 * a * total) * b + a * a * n
        return top if top > s._rounding(a * a * n, b * b) else 0, b * b << s.scale


def _step(s: Moments, xs: object, sign: int) -> Moments | None:
    """Add or remove one plain number. Anything else, errors included, is left to the long way."""
    if not (isinstance(xs, (list, tuple)) and len(xs) == 1 and type(s) is Moments):
        return None
    if not isinstance(x := xs[0], (float, int)):
        return None
    try:
        top, bottom = float(x).as_integer_ratio()
        n, total, squares = s.numerators
    except (ValueError, OverflowError):
        return None
    scale, bits = s.scale, bottom.bit_length() - 1
    if (short := 2 * bits - scale) > 0:
        n, total, squares, scale = n << short, total << short, squares << short, scale + short
    signed = sign * top
    n += sign << scale
    total += signed << scale - bits
    squares += signed * top << scale - 2 * bits
    if sign < 0 and (n <= 1 << scale or n * squares < total * total):
        return None
    return Moments(
        (n, total, squares), scale, s.weighted, column_names=s.column_names, faded=s.faded
    )


def centred_within(overall: Moments, parts: Sequence[Moments], steps: Sequence[float]) -> Moments:
    """Items with the overall means, and in each column the variance within the parts."""
    sizes, columns = [s.n for s in parts], range(overall.dim)
    sds = (
        sd_within(sizes, [s.sd(j) for s in parts], overall.sd(j), steps[j] * ROUNDING_SD)
        for j in columns
    )
    variances = [Fraction(sd) ** 2 for sd in sds]
    return overall._with_variances(list(map(overall.mean, columns)), variances)


def stretched(centre: Moments, factors: Sequence[float]) -> Moments:
    """Uncorrelated items with their variances multiplied: by one factor, or each by its own."""
    columns = range(centre.dim)
    variances = [Fraction(centre.sd(j)) ** 2 * Fraction(factors[j % len(factors)]) for j in columns]
    return centre._with_variances(list(map(centre.mean, columns)), variances)
