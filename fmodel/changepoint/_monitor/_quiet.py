"""The threshold for noise like that of some quiet data, which need not follow the model.

Runs are resampled from the quiet data in blocks, which keep its autocorrelation. The best score of
a run has about a Gumbel distribution, which tells what score is passed once in so many items.
Resampling makes no item wilder than those that were seen, so the tail is extrapolated apart.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from fmodel._engine import float_form, rows_of
from fmodel.changepoint._monitor._fast import best_score
from fmodel.changepoint._monitor._plain import empty_regime, grown, splits
from fmodel.changepoint._monitor._rule import Rule, Watchable, has_one_feature
from fmodel.changepoint._monitor._threshold import AIM, independent_threshold
from fmodel.core import (
    Batch,
    DataError,
    Floats,
    ItemError,
    S,
    Theta,
    X,
    calibrate,
    prepared,
    present,
)
from fmodel.core._batches import Items, each, take, without_gaps

_FEWEST, _PER_PARAMETER = 50, 10
"""Quiet items. With fewer, the noise's variance alone is uncertain by a fifth."""
_RUNS = 48
"""They fix the threshold to within 0.15 of the Gumbel's scale, and so the rate to within 15%."""
_SHORTEST, _LONGEST, _RUN_SECONDS = 256, 4096, 0.004
"""Items in a run: as many as can be costed in about this time, within these bounds."""
_BLOCK = 6
"""A block is this many times the mean lag of the autocorrelation, so it loses a sixth of that."""
_MARGIN = 0.75
"""Standard errors of the noise's long-run variance that are added to the threshold. The rate of
false alarms is exponential in that variance, so an underestimate costs far more than it saves."""
_DIRECTIONS = 4
"""Directions among the parameters in which autocorrelation is sought."""
_RARE = 5
"""With fewer items than this that differ from the rest, resampling shows nothing of the noise."""
_TAIL, _FEWEST_IN_TAIL = 3, 10
"""The tail is the ``3 sqrt(n)`` least likely items, and is fitted if they have ten values."""
_TAIL_AIM = 2
"""``AIM`` for the tail, whose extrapolation is the less certain."""
_MISFIT = 0.9
"""The Kolmogorov distance, times the root of the count, that a true tail passes once in about 20
fits. Bursts on a flat baseline pass it, and give a shape that would extrapolate without bound."""


def calibrated_rule(
    model: Watchable[X, Theta, S], quiet: Batch[X], every: float, seed: int
) -> Rule[X, Theta, S]:
    try:
        items = prepared(model, quiet)
        kept = np.flatnonzero(present(model, items))
        if len(kept) < (fewest := max(_FEWEST, _PER_PARAMETER * model.dof)):
            raise DataError(
                f"the quiet data has {len(kept)} items, too few to show the noise; pass at least "
                f"{fewest}, and thousands if you can, or leave quiet out"
            )
        model = calibrate(model, items)
        fit = _lprs(model, model.mle(model.ss(items)), items)[kept]
        if np.isnan(fit).any():
            without_gaps(items)
            raise DataError("the model's likelihood of the quiet data is NaN; check its items")
    except ItemError as error:
        raise ItemError(error.index, f"of the quiet data {error.complaint}", error.column) from None
    items, rng = take(items, kept), np.random.default_rng(seed)
    rule = Rule(model, every, independent_threshold(model, every))
    lag = max(map(_mean_lag, (fit, *_log_ratios(rule, items, rng))))
    resampled = _resampled_threshold(rule, items, lag, every, rng)
    varied = len(fit) - np.unique(fit, return_counts=True)[1].max() >= _RARE and resampled > 0
    spike = _spike(fit, every) * _usual_scale(rule, items)
    return Rule(model, every, max(resampled, spike, 0 if varied else rule.threshold))


def _usual_scale(rule: Rule[X, Theta, S], items: Items[X]) -> float:
    """The factor on the score of a short side, which only the parts that see its items judge."""
    pairs = zip(rule.parts, rule.fits(rule.model.ss(items), len(items)), strict=True)
    dof = sum(part.dof * fit.size for part, fit in pairs) / len(items)
    return rule.scales.item(round(dof))


def _lprs(model: Any, theta: object, items: Items[X]) -> Floats:
    if hasattr(model, "lprs"):
        return np.asarray(model.lprs(theta, items), dtype=np.float64)
    return np.array([model.lpr(theta, x) for x in each(items)], dtype=np.float64)


def _log_ratios(
    rule: Rule[X, Theta, S], items: Items[X], rng: np.random.Generator
) -> Iterator[Floats]:
    """The items as the model sees them: their log-likelihood ratios between two nearby thetas."""
    model = rule.model
    for _ in range(_DIRECTIONS):
        halves = np.array_split(rng.permutation(len(items)), 2)
        with suppress(ValueError, ArithmeticError), np.errstate(invalid="ignore"):
            a, b = (_lprs(model, model.mle(model.ss(take(items, own))), items) for own in halves)
            yield a - b


def _mean_lag(series: Floats) -> float:
    """The mean distance at which items are correlated, up to the first lag at which they are not.

    Blocks of length ``b`` lose about ``lag / b`` of the variance of a long sum.
    """
    series = series[np.isfinite(series)]
    if (n := len(series)) < 2 or not 0 < (spread := series.std()) < math.inf:
        return 0.0
    power = np.abs(np.fft.rfft((series - series.mean()) / spread, 2 * n)) ** 2
    correlations = np.abs(np.fft.irfft(power)[1 : n // 2] / n)
    first = int(np.argmax(np.append(correlations, 0) < 2 / math.sqrt(n)))
    counted = correlations[: 2 * first]  # past the first small one, the rest still add up
    return float(2 * counted @ np.arange(1, len(counted) + 1) / (1 + 2 * counted.sum()))


def _resampled_threshold(
    rule: Rule[X, Theta, S], items: Items[X], lag: float, every: float, rng: np.random.Generator
) -> float:
    n, form = len(items), float_form(rule.model, items)
    if form is not None and rule.has_hull and not has_one_feature(form):
        form = None
    block = min(1 + math.ceil(_BLOCK * lag), n // 4)
    affordable = 0 if form is None else min(_RUN_SECONDS / form.seconds(0, 24), _LONGEST)
    length = int(max(min(every, max(affordable, _SHORTEST, 8 * block)), 4 * rule.min_size))
    starts = rng.integers(n, size=(_RUNS, -(-length // block), 1))
    runs = (starts + np.arange(block)).reshape(_RUNS, -1)[:, :length] % n
    if form is None:
        singles = {i: rule.model.ss(items[i : i + 1]) for i in np.unique(runs).tolist()}
        best = np.array([_plain_best(rule, [singles[i] for i in run.tolist()]) for run in runs])
    else:
        best = np.array([best_score(rule, rows_of(form, run)) for run in runs])
    scale = float(best.std()) * math.sqrt(6) / math.pi
    threshold = float(best.mean()) + scale * (math.log(AIM * every / length) - np.euler_gamma)
    lost = min(lag / block + block / n, 0.5)  # at the blocks' ends, and about the data's own mean
    return threshold / (1 - lost) * (1 + _MARGIN * math.sqrt(4 / 3 * block / n))


def _plain_best(rule: Rule[X, Theta, S], statistics: list[S]) -> float:
    """``best_score`` for a model with no float form."""
    regime, best = empty_regime(rule), 0.0
    for position, s in enumerate(statistics):
        regime = grown(rule, regime, position, s)
        best = max([best, *(each.score for each in splits(rule, regime))])
    return best


def _spike(lprs: Floats, every: float) -> float:
    """The nats by which one item in so many is less likely than usual, which a cut may gain.

    The excesses over a high level have a generalised Pareto distribution.
    """
    surprises = np.sort(np.median(lprs) - lprs) if np.isfinite(lprs).all() else np.zeros(1)
    n = len(surprises)
    level = surprises[-min(int(_TAIL * math.sqrt(n)), n // 5) - 1]
    excesses = surprises[surprises > level] - level
    if len(np.unique(excesses)) < _FEWEST_IN_TAIL:
        return 0.0
    shape, scale = _pareto_fit(excesses)
    k = len(excesses)
    if shape >= 1:
        shares = 1 - (1 + shape * excesses / scale) ** (-1 / shape)
        if np.abs(shares - (np.arange(k) + 0.5) / k).max() * math.sqrt(k) > _MISFIT:
            return 0.0
    rarity = math.log(_TAIL_AIM * every * k / n)
    return float(level + scale * math.expm1(min(shape * rarity, 500)) / shape)


def _pareto_fit(excesses: Floats) -> tuple[float, float]:
    """The shape and the scale, from the posterior mean of their ratio (Zhang and Stephens)."""
    k, points = len(excesses), np.arange(40) + 0.5
    ratios = (np.sqrt(len(points) / points) - 1) / (3 * excesses[k // 4]) - 1 / excesses[-1]
    shapes = np.log1p(ratios[:, None] * excesses).mean(axis=1)
    likelihoods = k * (np.log(ratios / shapes) - shapes)
    ratio = float(np.average(ratios, weights=np.exp(likelihoods - likelihoods.max())))
    shape = float(np.log1p(ratio * excesses).mean())
    return shape, shape / ratio
