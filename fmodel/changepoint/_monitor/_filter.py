"""The filter that turns one column of noise into nearly independent, Gaussian *innovations*.

An autoregression predicts each value from those before it. If the errors have a heavy tail, the far
ones are then drawn in toward the median of the last few. So a lone wild value counts for what its
rarity deserves, and a lasting shift soon counts in full. If many values tie, as the zeros of a
sparse column do, a run of them would look like a fall in the spread. So *jitter* is added first.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fmodel.core import Floats, Ints

SPAN = 25
"""The errors whose median a far one is drawn toward. A burst of under half as many is drawn in."""
_MOST_LAGS = 8
MEMORY = _MOST_LAGS + SPAN
"""The most earlier values on which an innovation depends."""
_DOUBT = 1.5
"""Standard errors that are added to the sum of the weights. False alarms grow exponentially with
the autocorrelation that is left, so an underestimate costs far more than it saves."""
_ENTROPY = 1.33  # of a standard Gaussian, 1.42, less the bias of its estimate
_WARY = 0.75
"""The share of a far error's rarity that counts, since shrinking also lessens the spread that
judges it. It is fitted to Student's t of 1 to 10 degrees of freedom."""
_RATIOS, _STEPS = np.geomspace(0.01, 10, 16)[:, None], np.append(0, np.geomspace(0.5, 2**15, 25))
"""Shapes over scales that a tail may have, and where it is tabulated, for a median excess of 1."""
_TIED = 0.15
"""The share of ties from which runs of them are common enough to need jitter."""
_HUGE = 1e308
_Weights = tuple[float, ...]


@cache
def jitter_table() -> Floats:
    """Gaussian noise, which is looked up by position, so that the batches' sizes cannot matter.

    It has no far values, which would raise alarms by themselves. Simulated data has other seeds.
    """
    return np.random.default_rng(2**61 - 1).normal(size=8191).clip(-2.5, 2.5)


def tail_of(sizes: Floats, count: int, fewest: int) -> tuple[Floats, Floats] | None:
    """Great sizes, and the chance of passing each; or None if the greatest have few values.

    Their excesses have a generalised Pareto distribution, and the last two are censored, as they
    may be glitches. The chances are averaged over the posterior: the best fit's are far too small.
    """
    knee, third = np.sort(sizes)[[-count - 1, -3]]
    excesses = sizes[sizes > knee].clip(max=third) - knee
    if len(np.unique(excesses)) < fewest or third == math.inf:
        return None
    k, unit = len(excesses) - 2, np.median(excesses)
    logs = np.log1p(_RATIOS * np.sort(excesses) / unit)
    sums = logs.sum(axis=1, keepdims=True)
    evidences = k * np.log(_RATIOS / sums).ravel() - logs[:, :k].sum(axis=1)
    chances = (1 + np.log1p(_RATIOS * _STEPS) / sums) ** -k * len(excesses) / len(sizes)
    return knee + unit * _STEPS, np.average(chances, 0, np.exp(evidences - evidences.max()))


class Shrinkage(NamedTuple):
    """The map from errors with ties or a heavy tail to the Gaussian ones that are as rare."""

    centre: float
    slack: float
    """How far the median of the last few errors may stray before the centre follows it."""
    sizes: tuple[float, ...]
    """Distances from the centre."""
    shrunk: tuple[float, ...]
    """What they become. Only a distance of 0 can grow, by jitter."""

    @property
    def jitter(self) -> float:
        """The sd of the noise that is added to each error."""
        return max(self.shrunk[0] - self.sizes[0], 0.0)

    def of(self, errors: Floats, positions: Ints) -> Floats:
        medians = _medians(errors, self.centre)
        levels: Floats = medians - (medians - self.centre).clip(-self.slack, self.slack)
        errors = errors + self.jitter * jitter_table().take(positions, mode="wrap")
        most: Floats = np.interp(np.abs(errors - levels), self.sizes, self.shrunk)
        return errors.clip(levels - most, levels + most)


def _medians(errors: Floats, centre: float) -> Floats:
    """The median of the errors before each one. The centre stands in for those not known."""
    padded: Floats = np.nan_to_num(np.append(np.full(SPAN, centre), errors), nan=centre)
    ordered: Floats = np.sort(sliding_window_view(padded, SPAN)[:-1], axis=1)
    return ordered[:, SPAN // 2]


def _shrinkage(errors: Floats, least: float, jitter: float, is_heavy: bool) -> Shrinkage | None:
    """The far errors may all be on one side, so they become one-sided Gaussian quantiles."""
    n, centre = len(errors), float(np.median(errors))
    drift = float(np.abs(_medians(errors, centre) - centre).max())
    errors = errors + jitter * np.resize(jitter_table(), n)
    sizes = np.abs(errors - centre)
    tail = is_heavy and tail_of(sizes, min(int(1.5 * math.sqrt(n)), n // 8), 2)
    if not tail:
        return Shrinkage(centre, drift, (0.0, _HUGE), (jitter, _HUGE)) if jitter else None
    chances = (tail[1] ** _WARY * tail[1][0] ** (1 - _WARY)).clip(1e-300)
    sds = np.array([-NormalDist().inv_cdf(p) for p in (0.25, 0.125, *chances)])
    knots = np.append(np.quantile(sizes, [0.5, 0.75]), tail[0])
    shrunk = sds * max(knots[0] / sds[0], least)
    knots = np.maximum(knots, shrunk).tolist()
    return Shrinkage(centre, max(knots[1], drift), (0.0, *knots), (jitter, *shrunk.tolist()))


@dataclass(frozen=True)
class Filter:
    """The default changes nothing."""

    mean: float = 0.0
    weights: tuple[float, ...] = ()
    """Of the latest value first."""
    sd: float = 1.0
    """Of the errors of prediction."""
    spread: float = 0.0
    """The sd of the values themselves."""
    shrinkage: Shrinkage | None = None
    gain: float = 1.0
    """The factor that gives the innovations the spread that the model expects."""
    crowding: float = 0.0
    """The nats by which the entropy of shrunk innovations is less than a Gaussian's."""
    is_light: bool = False
    """Whether the errors' tails are clearly lighter than a Gaussian's."""

    @property
    def is_heavy(self) -> bool:
        """Whether far errors are drawn in."""
        return self.shrinkage is not None and self.shrinkage.shrunk[1] < _HUGE

    @property
    def lag(self) -> int:
        """The items that it takes the innovations to settle after a jump."""
        return len(self.weights) + (SPAN // 2 + 1) * self.is_heavy

    def innovations(self, values: Floats, positions: Ints) -> Floats:
        """Those of the values from the stream's start. One that has too few before it is NaN."""
        with np.errstate(all="ignore"):
            errors = self.errors(values, values)
            errors = self.shrinkage.of(errors, positions) if self.shrinkage else errors
            return (self.mean + self.gain * errors).clip(-_HUGE, _HUGE)

    def errors(self, values: Floats, lags: Floats) -> Floats:
        errors, padded = values - self.mean, np.append([np.nan] * _MOST_LAGS, lags - self.mean)
        for k, weight in enumerate(self.weights, 1):
            errors -= weight * padded[_MOST_LAGS - k : -k]
        if self.weights:  # the first value can only be compared with the spread, warily
            errors[:1] = (values[:1] - self.mean) * self.sd / max(2 * self.spread, self.sd)
        return errors

    def reach(self, items: int) -> float:
        """How far noise alone might take the values in so many items."""
        return 4.5 * min(math.sqrt(2) * self.spread, math.sqrt(items) * self.sd)


@np.errstate(all="ignore")
def fitted_filter(values: Floats, may_shift: bool, fits_spread: bool) -> tuple[Filter, float]:
    """The filter and the innovations' sd. The noise may have glitches, and perhaps shifts.

    A model that fits no spread does not mind ties, but a tail is fitted only to distinct values.
    """
    usual, lags = without_glitches(values)
    if not len(spacings := np.diff(np.unique(lags))):
        return Filter(), 0.0
    # Work in units in which nothing overflows, and let no fit be closer than rounding allows.
    mean, unit, n = float(usual.mean()), float(np.ptp(usual) or np.ptp(lags)), len(values)
    least = float(np.median(spacings)) / unit / math.sqrt(12)
    weights, levels = _weights_and_levels((usual - mean) / unit, least, may_shift)
    ranks = np.sort(values).searchsorted(values).astype(np.float64) - n / 2
    if weights and not (_predicts(weights, (lags - mean) / unit) or _predicts(weights, ranks)):
        weights = ()  # they were fitted to the spikes that fell together by chance
    pair = values, lags  # so that a glitch makes only one error
    errors = Filter(0.0, weights).errors(*((own - mean) / unit - levels for own in pair))
    errors = errors[len(weights) :]
    third = np.sort(np.abs(errors - (centre := np.median(errors))))[-3]
    errors = errors.clip(centre - third, centre + third)  # a glitch counts as no more than that
    sd = max(float(errors.std()), least)
    spread = max(float(((lags - mean) / unit - levels).std()), sd)
    kurtosis = float(np.mean(((errors - errors.mean()) / errors.std()) ** 4)) - 3
    clear, varies = 3 * math.sqrt(24 / n), bool(third > least)
    is_heavy = varies and kurtosis > clear
    jitter = varies * _tied_share(values) * (sd if fits_spread else least * is_heavy)
    found = Filter(mean, weights, sd * unit, spread * unit, is_light=kurtosis < -clear)
    if not (own := _shrinkage(errors * unit, least * unit, jitter * unit, is_heavy)):
        return found, sd * unit
    shrunk = own.of(errors * unit, np.arange(len(errors))) / unit
    sd = max(float(shrunk.std()), least)
    k, ordered = math.isqrt(n) // 2, np.sort(shrunk)  # for Vasicek's estimate of entropy
    entropy = np.log((ordered[k:] - ordered[:-k] + least) * n / k / sd).mean()
    return replace(found, shrinkage=own, crowding=max(_ENTROPY - float(entropy), 0)), sd * unit


def _predicts(weights: _Weights, xs: Floats) -> bool:
    """Whether these weights, at half their strength, leave less variance than none."""
    return bool(np.nanstd(Filter(0.0, tuple(w / 2 for w in weights)).errors(xs, xs)[1:]) < xs.std())


def _tied_share(values: Floats) -> float:
    """The share of the values that are the commonest one, or that repeat the last; or 0 if few do.

    Jitter of this share of the sd spreads those values about as thinly as a Gaussian's mode.
    """
    commonest = np.unique(values, return_counts=True)[1].max()
    share = float(max(commonest, np.sum(values[1:] == values[:-1]))) / len(values)
    return share if share > _TIED else 0.0


def without_glitches(values: Floats) -> tuple[Floats, Floats]:
    """Hampel's filter: a value that is far from the median of its neighbours is replaced by it.

    In the first result all such values are replaced, and in the second only the two farthest.
    """
    medians = np.sort(sliding_window_view(np.pad(values, 2, "reflect"), 5), axis=1)[:, 2]
    apart = np.abs(values - medians)
    usual = max(np.quantile(apart, 0.9), np.quantile(np.abs(np.diff(medians)), 0.9))
    far, farthest = apart > 3 * usual, apart > np.sort(apart)[-3]
    return np.where(far, medians, values), np.where(far & farthest, medians, values)


def _weights_and_levels(xs: Floats, least: float, may_shift: bool) -> tuple[_Weights, Floats]:
    """An autoregression about one level, or about several if that has a lower BIC."""
    cost, weights = _autoregression(xs, least, 1, may_shift)
    if may_shift and len(parts := np.split(xs, _shifts(xs, least))) > 1:
        left = np.hstack([part - part.mean() for part in parts])
        if (other := _autoregression(left, least, len(parts), True))[0] < cost:
            medians = np.array([*map(np.median, parts)]) - np.median(xs)  # these leave ties tied
            return other[1], medians.repeat(list(map(len, parts)))
    return weights, np.zeros(len(xs))


def _autoregression(xs: Floats, least: float, levels: int, wary: bool) -> tuple[float, _Weights]:
    """The BIC and the weights of the best order, for values about so many fitted levels.

    Negative autocorrelation raises no false alarm, so it is left alone.
    """
    n, most = len(xs), min(_MOST_LAGS, len(xs) // 16)
    lagged = sliding_window_view(xs, most + 1)[:, ::-1]
    products = lagged.T @ lagged / len(lagged) + 1e-12 * np.eye(most + 1)
    costs, fits = [], []
    for p in range(most + 1):
        inverse = np.linalg.inv(products[1 : p + 1, 1 : p + 1])
        weights = inverse @ products[0, 1 : p + 1]
        variance = max(products[0, 0] - weights @ products[0, 1 : p + 1], least * least)
        price = (p + 3 * levels) * math.log(n) + 6 * (wary and p > 0)
        costs.append(n * math.log(variance) + price)
        fits.append((weights, math.sqrt(max(variance * inverse.sum(), 0) / n)))
    weights, error = fits[int(np.argmin(costs))]
    if (total := weights.sum()) <= 0:
        return min(costs), ()
    bias = (levels * (1 + total) + 2 * total) / n
    weights[0] += min(bias + _DOUBT * error, 1 - total)
    return min(costs), tuple(weights.tolist())


def _shifts(xs: Floats, least: float) -> list[int]:
    """The shifts of level, by binary segmentation.

    Differences give an autocorrelation that shifts cannot inflate (Chakar and others 2017). Their
    mean square sets the price, so that spikes which are common are not taken for shifts.
    """
    one, two = (np.quantile(np.abs(xs[k:] - xs[:-k]), 0.8) + least for k in (1, 2))
    weight = min(max((two / one) ** 2 - 1, 0), 1)
    errors = xs - weight * np.append(xs[0], xs[:-1])
    price = 3 * math.log(len(xs)) * (np.mean(np.diff(xs) ** 2) + least**2) * (1 + weight) / 2
    cuts, waiting = [], [(0, len(xs))]
    while waiting:
        a, b = waiting.pop()
        sums, k = (errors[a:b] - errors[a:b].mean()).cumsum(), np.arange(1, b - a + 1)
        gains = sums * sums * (b - a) / np.maximum(k * (b - a - k), 1)
        if gains[:-1].max(initial=0) > price:
            cuts.append(cut := a + 1 + int(gains[:-1].argmax()))
            waiting += [(a, cut), (cut, b)]
    return sorted(cuts)
