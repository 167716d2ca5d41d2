"""The watch over a model whose fits are slow searches, such as ``StudentT``.

The regime holds its latest items, and is fitted whenever it has doubled. The scores at that theta
weigh the grid's cuts at the speed of arrays, and only a cut near the threshold is fitted.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fmodel._engine import UNFIT, scores_at
from fmodel.changepoint._monitor._parts import Model, estimate
from fmodel.changepoint._monitor._plain import REACH, Alarm, Alarms
from fmodel.changepoint._monitor._rule import Rule
from fmodel.core import Floats, lprs_of, prepared, present, starting_from
from fmodel.core._batches import Items, each, take

_MOST_HELD = 2048
"""Items at a fit. Older ones are dropped, so that neither memory nor the time of a fit grows."""
_NEAR = 0.7
"""The share of the threshold at which a cut is fitted, since scores only approximate its gain."""
_PROPOSED = 0.25
"""The share of the cuts that would pass by chance which scores also propose, in simulations."""


@dataclass(frozen=True)
class Held:
    """A regime, as its items."""

    items: tuple[object, ...] = ()
    positions: tuple[int, ...] = ()
    """In the stream. Those of quiet items are negative, and no cut falls among them."""
    fitted: int = 0
    """How many of the first items give the theta for the scores."""
    rest: tuple[int, float] = (0, 0.0)
    """After a cut was fitted in vain: up to this size, another must promise to gain this much."""

    def fits(self, seen: int) -> bool:
        """Whether a stream of so many items could have left it."""
        rising = all(a < b for a, b in pairwise((*self.positions, seen)))
        return rising and 0 <= self.fitted <= len(self.items) == len(self.positions)


def _plain(items: Items[object]) -> tuple[object, ...]:
    return tuple(tuple(x) if isinstance(x, np.ndarray | list) else x for x in each(items))


def first_held(rule: Rule, quiet: Items[object]) -> tuple[float, Held]:
    """The threshold, and the regime. Autocorrelated scores raise the variance of their sums."""
    threshold = replace(rule, every=_PROPOSED * rule.every).chi_squared()
    if latest := _plain(quiet[-_MOST_HELD:]):
        scores = _scores(rule, quiet, len(quiet))[1].clip(-4, 4)
        scores -= scores.mean(axis=0)
        ratios = (scores[1:] * scores[:-1]).sum(axis=0) / (scores**2).sum(axis=0).clip(1e-9)
        if (most := float(ratios.max(initial=0))) > 2.5 / math.sqrt(len(quiet)):
            threshold *= (1 + most) / (1 - most)
    return threshold, Held(latest, tuple(range(-len(latest), 0)), len(latest))


def read_held(rule: Rule, held: Held, seen: int, batch: Items[object]) -> tuple[Held, Alarms]:
    """Take in a batch, whose first item has the position ``seen``."""
    rule.model.ss(batch)  # which refuses a bad item
    kept, alarms, done = np.flatnonzero(present(rule.model, batch)), Alarms(), 0
    new, positions = _plain(take(batch, kept)), (seen + kept).tolist()
    while done < len(new):
        old, due = len(held.items), max(2 * held.fitted, 3 * rule.min_size, 8)
        if old >= due:
            latest = held.items[-_MOST_HELD:]
            held = Held(latest, held.positions[-_MOST_HELD:], len(latest))
            continue
        some = slice(done, done + due - old)
        held = replace(
            held, items=(*held.items, *new[some]), positions=(*held.positions, *positions[some])
        )
        found, rest = _first_alarm(rule, held, old) if held.fitted else ([], held.rest)
        done += (held.positions.index(found[0].at) + 1 if found else len(held.items)) - old
        held, alarms = Held() if found else replace(held, rest=rest), alarms + found
    return held, alarms


def _scores(rule: Rule, items: Items[object], fitted: int) -> tuple[Model, Floats]:
    """The model that starts from the fit to the first items, and any scores that it gives."""
    with suppress(*UNFIT):
        theta = rule.model.mle(rule.model.ss(first := items[:fitted]))
        if (scores := scores_at(rule.model, theta, first)) is not None:
            found = np.nan_to_num(scores.of(items), nan=1e3).clip(-1e3, 1e3)
            return starting_from(rule.model, theta), found
    return rule.model, np.zeros((len(items), 0))


def _first_alarm(rule: Rule, held: Held, old: int) -> tuple[Alarms, tuple[int, float]]:
    """The first alarm after ``old`` items, or else the regime's new ``rest``."""
    items, rest = prepared(rule.model, held.items), held.rest
    model, scores = _scores(rule, items, held.fitted)
    first = max(int(np.searchsorted(held.positions, 0)), rule.min_size)
    sizes, steps = np.arange(old + 1, len(items) + 1), 2 ** np.arange(len(items).bit_length())
    lasts = (sizes[:, None] - rule.min_size) // steps * steps
    cuts = np.hstack([lasts - k * steps for k in range(REACH // 2)]).clip(first)
    sums, counts = np.vstack([0 * scores[:1], scores.cumsum(axis=0)]), sizes[:, None] - cuts
    excess = (
        sums[sizes, None] * (cuts / sizes[:, None])[..., None] - sums[cuts.clip(max=len(items))]
    )
    guesses = (excess**2).sum(axis=2) * sizes[:, None] / (2 * cuts * counts.clip(1))
    guesses = np.where(counts >= rule.min_size, guesses if scores.size else math.inf, 0)
    for i in np.flatnonzero(guesses.max(axis=1) > _NEAR * rule.threshold).tolist():
        size, guess = int(sizes[i]), float(guesses[i].max())
        if size > rest[0] or guess > rest[1]:
            cut, near = int(cuts[i, guesses[i].argmax()]), replace(rule, model=model)
            if found := _confirmed(near, items[:size], held.positions, first, cut):
                return found, rest
            rest = size + (size - cut) // 2, float(np.ceil(min(1.25 * guess, 1e9)))
    return [], rest


def _confirmed(
    rule: Rule, items: Items[object], positions: Sequence[int], first: int, cut: int
) -> Alarms:
    """Fit a cut, and then the one at which its two thetas fit their sides best."""
    model, size, found = rule.model, len(items), []
    whole = rule.fits(s := model.ss(items), size)
    for _ in range(2):
        sides = model.ss(items[:cut]), model.ss(items[cut:])
        gain, score = rule.weigh(whole, *map(rule.fits, sides, (cut, size - cut)))
        if score < _NEAR * rule.threshold:
            break
        before, after = (estimate(model, side, s) for side in sides)
        found.append((score, Alarm(positions[size - 1], positions[cut], before, after, gain)))
        with np.errstate(invalid="ignore"):
            ratios = np.nan_to_num(lprs_of(model, before, items) - lprs_of(model, after, items))
        fits = ratios.clip(-1e9, 1e9).cumsum()[first - 1 : size - rule.min_size]
        if cut == (cut := first + int(fits.argmax())):
            break
    passed = any(score > rule.threshold for score, _ in found)
    return [max((alarm for _, alarm in found), key=lambda own: own.gain)] if passed else []
