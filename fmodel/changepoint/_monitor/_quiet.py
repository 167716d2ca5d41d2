"""What a monitor takes from quiet data: the filters, the first regime, and the threshold.

Runs are resampled from the filtered data in blocks, which keep any autocorrelation that is left.
The best score of a run has about a Gumbel distribution, which tells what score is passed once in so
many items. Resampling makes no item wilder than those seen, so the tail is extrapolated apart.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fmodel._engine import UNFIT, float_form, rows_of
from fmodel.changepoint._monitor._fast import best_score
from fmodel.changepoint._monitor._filter import tail_of
from fmodel.changepoint._monitor._noise import AMPLE, unknown_noise
from fmodel.changepoint._monitor._plain import Regime, empty_regime, grown, regime_of, splits
from fmodel.changepoint._monitor._rule import Rule, has_one_feature, independent_threshold
from fmodel.core import (
    Batch,
    Bools,
    DataError,
    Floats,
    Ints,
    ItemError,
    S,
    Theta,
    X,
    calibrate,
    lprs_of,
    prepared,
    present,
)
from fmodel.core._batches import Items, take, without_gaps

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
_MOST_GLITCHES = 5
_TAIL_AIM = 2
"""``AIM`` for the tail, whose extrapolation is the less certain."""
_MISFIT = 0.9
"""The Kolmogorov distance, times the root of the count, that a true tail passes once in about 20
fits. Bursts on a flat baseline pass it, and give a shape that would extrapolate without bound."""


def calibrated(model: Any, quiet: Batch[X]) -> tuple[Any, Items[X]]:
    """The calibrated model, and the quiet items that it does not skip."""
    try:
        items = prepared(model, quiet)
        kept = np.flatnonzero(present(model, items))
        if (size := len(kept)) < (fewest := max(_FEWEST, _PER_PARAMETER * model.dof)):
            raise DataError(
                f"the quiet data has {size} items, too few to show the noise; pass at least "
                f"{fewest}, and thousands if you can, or leave quiet out"
            )
        model = calibrate(model, items)
        if np.isnan(lprs_of(model, model.mle(model.ss(items)), items)).any():
            without_gaps(items)
            raise DataError("the model's likelihood of the quiet data is NaN; check its items")
    except ItemError as error:
        raise ItemError(error.index, f"of the quiet data {error.complaint}", error.column) from None
    return model, take(items, kept)


def after_quiet(
    model: Any, items: Items[X], every: float, seed: int
) -> tuple[Rule[X, Any, Any], Regime[Any]]:
    noise = unknown_noise(model).read(model, items)[0]
    fresh = tuple(own._replace(recent=()) for own in noise.channels)  # the stream may come later
    noise = replace(noise, channels=fresh, quiet=len(items)).refitted(model, 0)
    rule = Rule[X, Any, Any](model, every, math.inf, noise)
    items = noise.read(rule.model, items)[1]
    glitches = map(_glitches, _surprises(rule, items))
    items = take(items, np.flatnonzero(present(rule.model, items) & ~np.any([*glitches], axis=0)))
    threshold = _threshold(rule, items, np.random.default_rng(seed))
    return replace(rule, threshold=threshold), regime_of(rule, rule.model.ss(items), len(items), 0)


def _threshold(rule: Rule[X, Theta, S], items: Items[X], rng: np.random.Generator) -> float:
    """Filtered columns follow the model, so a few of their items can show no more than it says."""
    independent, surprises = independent_threshold(rule), _surprises(rule, items)
    others = np.delete(surprises, [own.number for own in rule.noise.channels], axis=0)
    if not len(others) and len(items) < AMPLE:
        return independent
    total = surprises.sum(axis=0)
    lag = max(map(_mean_lag, (total, *_log_ratios(rule, items, rng))))
    resampled = _resampled_threshold(rule, items, lag, rng)
    varied = len(total) - np.unique(total, return_counts=True)[1].max() >= _RARE and resampled > 0
    spike = _spike(others.sum(axis=0), rule.every) * _usual_scale(rule, items)
    return max(resampled, spike, 0 if varied and not rule.noise.channels else independent)


def _usual_scale(rule: Rule[X, Theta, S], items: Items[X]) -> float:
    """The factor on the score of a short side, which only the parts that see its items judge."""
    pairs = zip(rule.parts, rule.fits(rule.model.ss(items), len(items)), strict=True)
    dof = sum(part.dof * fit.size for part, fit in pairs) / len(items)
    return rule.scales.item(round(dof))


def _surprises(rule: Rule[X, Theta, S], items: Items[X], fitted_to: Ints | None = None) -> Floats:
    """A row for each part: the nats by which each item is less likely than its median item."""
    s = rule.model.ss(items if fitted_to is None else take(items, fitted_to))
    found = np.zeros((len(rule.all_parts), len(items)))
    for row, part, share in zip(found, rule.all_parts, rule.shares(items), strict=True):
        with suppress(*UNFIT), np.errstate(invalid="ignore"):
            if len(lprs := lprs_of(part.model, part.model.mle(part.pick(s)), share.items)):
                row[share.where] = np.median(lprs) - lprs
    return found


def _glitches(surprises: Floats) -> Bools:
    """The few items that the model cannot explain, and that stand well apart from the others."""
    worst = -np.sort(-surprises)[: _MOST_GLITCHES + 1]
    apart = worst[:-1] > np.maximum(2 * worst[1:], math.log(len(surprises)) + 3)
    return surprises >= float(worst[:-1][apart].min(initial=math.inf))


def _log_ratios(
    rule: Rule[X, Theta, S], items: Items[X], rng: np.random.Generator
) -> Iterator[Floats]:
    """The items as the model sees them: their log-likelihood ratios between two nearby thetas."""
    for _ in range(_DIRECTIONS):
        a, b = (
            _surprises(rule, items, own) for own in np.array_split(rng.permutation(len(items)), 2)
        )
        with np.errstate(invalid="ignore"):
            ratios = (a - b).sum(axis=0)
        yield ratios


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
    rule: Rule[X, Theta, S], items: Items[X], lag: float, rng: np.random.Generator
) -> float:
    n, form = len(items), float_form(rule.model, items)
    if form is not None and rule.has_hull and not has_one_feature(form):
        form = None
    block = min(1 + math.ceil(_BLOCK * lag), n // 4)
    affordable = 0 if form is None else min(_RUN_SECONDS / form.seconds(0, 24), _LONGEST)
    length = int(max(min(rule.every, max(affordable, _SHORTEST, 8 * block)), 4 * rule.min_size))
    starts = rng.integers(n, size=(_RUNS, -(-length // block), 1))
    runs = (starts + np.arange(block)).reshape(_RUNS, -1)[:, :length] % n
    if form is None:
        singles = {i: rule.model.ss(items[i : i + 1]) for i in np.unique(runs).tolist()}
        best = np.array([_plain_best(rule, [singles[i] for i in run.tolist()]) for run in runs])
    else:
        best = np.array([best_score(rule, rows_of(form, run)) for run in runs])
    scale = float(best.std()) * math.sqrt(6) / math.pi
    threshold = float(best.mean()) + scale * (math.log(rule.cuts_every / length) - np.euler_gamma)
    lost = min(lag / block + block / n, 0.5)  # at the blocks' ends, and about the data's own mean
    return threshold / (1 - lost) * (1 + _MARGIN * math.sqrt(4 / 3 * block / n))


def _plain_best(rule: Rule[X, Theta, S], statistics: list[S]) -> float:
    """``best_score`` for a model with no float form."""
    regime, best = empty_regime(rule), 0.0
    for position, s in enumerate(statistics):
        regime = grown(rule, regime, position, s)
        best = max([best, *(each.score for each in splits(rule, regime))])
    return best


def _spike(surprises: Floats, every: float) -> float:
    """The surprise of one item in so many, which a cut may gain."""
    n, seen = len(surprises), float(np.quantile(surprises, 1 - 1 / every, method="higher"))
    if (
        tail := tail_of(surprises, min(int(_TAIL * math.sqrt(n)), n // 5), _FEWEST_IN_TAIL)
    ) is None:
        return seen
    shares = 1 - np.exp(-tail.rarity(np.sort(surprises[surprises > tail.knee])))
    k = len(shares)
    if tail.shape >= 1 and np.abs(shares - (np.arange(k) + 0.5) / k).max() * math.sqrt(k) > _MISFIT:
        return seen
    rarity = math.log(_TAIL_AIM * every * k / n)
    return tail.knee + tail.scale * math.expm1(min(tail.shape * rarity, 500)) / tail.shape
