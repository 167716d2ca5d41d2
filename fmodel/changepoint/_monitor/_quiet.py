"""What a monitor takes from quiet data: the filters, the first regime, and the threshold.

Runs are resampled from the filtered data in blocks, which keep any autocorrelation that is left.
The best score of a run has about a Gumbel distribution, which tells what score is passed once in so
many items. Resampling makes no item wilder than those seen, so the tail is extrapolated apart.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fmodel._engine import UNFIT, rows_of
from fmodel.changepoint._monitor._filter import tail_of
from fmodel.changepoint._monitor._noise import AMPLE
from fmodel.changepoint._monitor._plain import Regime, grown, regime_of, splits
from fmodel.changepoint._monitor._rule import Rule
from fmodel.changepoint._monitor._screen import floating, table_of, weighed
from fmodel.changepoint._monitor._watched import Feed
from fmodel.core import (
    Batch,
    Bools,
    DataError,
    Floats,
    Ints,
    ItemError,
    Merging,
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
_SHORTEST, _LONGEST, _RUN_SECONDS = 256, 1024, 0.004
"""Items in a run: as many as can be costed in about this time, within these bounds."""
_BLOCK = 6
"""A block is this many times the mean lag of the autocorrelation, so it loses a sixth of that."""
_MARGIN = 0.75
"""Standard errors of the noise's long-run variance that are added to the threshold. The rate of
false alarms is exponential in that variance, so an underestimate costs far more than it saves."""
_DIRECTIONS = 4
"""Directions among the parameters in which autocorrelation is sought."""
_CLEAR = 2.8
"""Standard errors for the first correlation. By chance, one of five passes them 1 time in 40."""
_CHANCE = 1.0
"""The nats by which chance and the margin may put a resampled threshold above the true one."""
_RARE = 5
"""With fewer items than this that differ from the rest, resampling shows nothing of the noise."""
_TAIL, _FEWEST_IN_TAIL = 3, 10
"""The tail is the ``3 sqrt(n)`` least likely items, and is fitted if they have ten values."""
_MOST_GLITCHES = 5


def calibrated(
    model: Merging[X, Theta, S], quiet: Batch[X]
) -> tuple[Merging[X, Theta, S], Items[X]]:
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


def after_quiet(rule: Rule, items: Items[object], rng: np.random.Generator) -> tuple[Rule, Regime]:
    noise = rule.fed(rule.noise, items, 0)[0]
    fresh = tuple(own._replace(recent=()) for own in noise.channels)  # the stream may come later
    noise = noise._replace(channels=fresh, quiet=len(items)).refitted(rule.model, 0)
    feed = (rule := replace(rule, noise=noise)).fed(noise, items, 0)[1]
    fewest = len(feed.items) - _MOST_GLITCHES
    while len(feed.items) > fewest:  # a large glitch hides a smaller one
        if (usual := ~np.any([*map(_glitches, _surprises(rule, feed))], axis=0)).all():
            break
        feed = feed.at(np.flatnonzero(usual))
    rule, s, size = _with_threshold(rule, feed, rng), rule.ss(feed), len(feed.items)
    own = rule.own_threshold((s, size)) if rule.may_idle else None
    return rule, replace(regime_of(rule, s, size, 0), threshold=own)


def _with_threshold(rule: Rule, feed: Feed, rng: np.random.Generator) -> Rule:
    """Filtered columns follow the model, so a few of their items can show no more than it says."""
    usual, surprises = rule.chi_squared(), _surprises(rule, feed)
    others = np.delete(surprises, [own.number for own in rule.noise.channels], axis=0)
    if not len(others) and len(feed.items) < AMPLE:
        return replace(rule, threshold=usual)
    total = surprises.sum(axis=0)
    if len(total) - np.unique(total, return_counts=True)[1].max() < _RARE:
        return replace(rule, threshold=usual)
    lag = max(map(_mean_lag, (total, *_log_ratios(rule, feed, rng))))
    rule = replace(rule, noise=rule.noise._replace(is_resampled=True))
    resampled, usual = _resampled(rule, feed, lag, rng), rule.chi_squared()
    is_lower = 0 < resampled < usual and not rule.noise.channels
    threshold = resampled if is_lower or resampled > usual + _CHANCE else usual
    return replace(rule, threshold=max(threshold, _spike(others.sum(axis=0), rule.cuts_every)))


def _surprises(rule: Rule, feed: Feed, fitted_to: Ints | None = None) -> Floats:
    """A row for each part: the nats by which each item is less likely than its median item."""
    s = rule.ss(feed if fitted_to is None else feed.at(fitted_to))
    found = np.zeros((len(rule.parts), len(feed.items)))
    for row, part, share in zip(found, rule.parts, rule.shares(feed), strict=True):
        with suppress(*UNFIT), np.errstate(invalid="ignore"):
            if len(lprs := lprs_of(part.model, part.model.mle(part.pick(s)), share.items)):
                row[share.where] = np.median(lprs) - lprs
    return found


def _glitches(surprises: Floats) -> Bools:
    """The few items that the model cannot explain, and that stand well apart from the others."""
    worst = -np.sort(-surprises)[: _MOST_GLITCHES + 1]
    apart = worst[:-1] > np.maximum(2 * worst[1:], math.log(len(surprises)) + 3)
    return surprises >= float(worst[:-1][apart].min(initial=math.inf))


@np.errstate(invalid="ignore")
def _log_ratios(rule: Rule, feed: Feed, rng: np.random.Generator) -> list[Floats]:
    """The items as the model sees them: their log-likelihood ratios between two nearby thetas."""
    halves = (np.array_split(rng.permutation(len(feed.items)), 2) for _ in range(_DIRECTIONS))
    return [(_surprises(rule, feed, a) - _surprises(rule, feed, b)).sum(axis=0) for a, b in halves]


def _mean_lag(series: Floats) -> float:
    """The mean distance at which items are correlated, up to the first lag at which they are not.

    Blocks of length ``b`` lose about ``lag / b`` of the variance of a long sum.
    """
    series = series[np.isfinite(series)]
    if (n := len(series)) < 2 or not 0 < (spread := series.std()) < math.inf:
        return 0.0
    power = np.abs(np.fft.rfft((series - series.mean()) / spread, 2 * n)) ** 2
    correlations = np.abs(np.fft.irfft(power)[1 : n // 2] / n)
    if not correlations[:1].sum() > _CLEAR / math.sqrt(n):
        return 0.0
    first = int(np.argmax(np.append(correlations, 0) < 2 / math.sqrt(n)))
    counted = correlations[: 2 * first]  # past the first small one, the rest still add up
    return float(2 * counted @ np.arange(1, len(counted) + 1) / (1 + 2 * counted.sum()))


def _resampled(rule: Rule, feed: Feed, lag: float, rng: np.random.Generator) -> float:
    n, floats = len(feed.items), floating(rule, feed)
    block = min(1 + math.ceil(_BLOCK * lag), n // 4)
    affordable = min(_RUN_SECONDS / floats[0].seconds(0, 24), _LONGEST) if floats else 0
    length = int(max(min(rule.every, max(affordable, _SHORTEST, 8 * block)), 4 * rule.min_size))
    starts = rng.integers(n, size=(_RUNS, -(-length // block), 1))
    runs = (starts + np.arange(block)).reshape(_RUNS, -1)[:, :length] % n
    empty, best = regime_of(rule, rule.empty, 0, 0), np.zeros(_RUNS)
    for k, run in enumerate(runs):
        if floats:
            form, limits = floats
            scores = weighed(rows_of(form, run), limits, table_of(rule, form, empty), 0)[2]
            best[k] = scores.max(initial=0, where=np.isfinite(scores))
            continue
        regime = empty
        for i in run.tolist():
            regime = grown(rule, regime, regime.size, rule.ss(feed, i, i + 1))
            best[k] = max([best[k], *(score for score, _ in splits(rule, regime))])
    scale = float(best.std()) * math.sqrt(6) / math.pi
    longer = rule.cuts_every / length * math.log(rule.every, length)  # with cuts of more ages
    threshold = float(best.mean()) + scale * (math.log(longer) - np.euler_gamma)
    lost = min(lag / block + block / n, 0.5)  # at the blocks' ends, and about the data's own mean
    return threshold / (1 - lost) * (1 + _MARGIN * math.sqrt(4 / 3 * block / n))


def _spike(surprises: Floats, every: float) -> float:
    """The surprise of one item in so many, which a cut may gain.

    Under the model itself, the greatest surprises exceed any level by an exponential of mean 1. A
    tail of any other shape is so uncertain that it is used only if that mean is clearly more, and
    not for bursts on a flat baseline, where it would have made far greater ones.
    """
    n, seen = len(surprises), float(np.quantile(surprises, 1 - 1 / every, method="higher"))
    k = min(int(_TAIL * math.sqrt(n)), n // 5)
    knee, *greatest = np.sort(surprises)[-k - 1 :].tolist()
    if (excess := sum(greatest) / k - knee) < 1 + 2 / math.sqrt(k):
        return max(seen, knee + excess * (1 + _MARGIN / math.sqrt(k)) * math.log(every * k / n))
    if not (tail := tail_of(surprises, k, _FEWEST_IN_TAIL)):
        return seen
    expected, rare = np.interp(np.log([n, every]), -np.log(tail[1].clip(1e-300)), tail[0])
    return float(rare) if expected < 10 * surprises.max() else seen
