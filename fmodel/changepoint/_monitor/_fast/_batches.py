"""Reading a batch: item by item, or through a screen."""

import math
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from fmodel._engine import COST, FloatForm, Path, choose_path, rows_of
from fmodel.changepoint._monitor._fast._arrays import screen
from fmodel.changepoint._monitor._fast._screen import Extended, Screened
from fmodel.changepoint._monitor._plain import Alarm, Regime, advance, empty_regime
from fmodel.changepoint._monitor._rule import Rule, has_one_feature
from fmodel.core import Batch, Ints, ItemError, S, Theta, X, prepared, present
from fmodel.core._batches import Items, take, without_gaps

_FEW = 8  # items, which take no longer one by one than a screen takes to start
_CANDIDATES = 24  # about as many as a regime has
_HULL_SECONDS = 1e-6  # for each item, in a loop that NumPy cannot take over


class Read(NamedTuple, Generic[Theta, S]):
    regime: Regime[S]
    size: int
    """Of the batch."""
    alarms: tuple[Alarm[Theta], ...]


def read(rule: Rule[X, Theta, S], regime: Regime[S], seen: int, batch: Batch[X]) -> Read[Theta, S]:
    """Take in a batch, whose first item has the position ``seen``."""
    items = prepared(rule.model, batch)
    kept = np.flatnonzero(present(rule.model, items))
    fast = len(kept) > _FEW and rule.form is not None
    path = choose_path(rule.model, items, COST, _seconds) if fast else Path(None, None)
    if path.form is None or (rule.has_hull and not has_one_feature(path.form)):
        return _one_by_one(rule, regime, seen, items, kept)
    size, form, packed, alarms = len(items), path.form, path.packed, []
    if len(kept) < size:
        items, form = take(items, kept), rows_of(form, kept)
        packed = packed and packed._replace(items=packed.items[kept])
    screen_from: Callable[[Regime[S], int], Screened] = partial(screen, rule, form)
    if packed is not None:
        from fmodel.changepoint._monitor._fast._kernel import compiled_screen

        screen_from = partial(compiled_screen, rule, form, packed)
    done, positions = 0, seen + kept
    while done < len(kept):
        found = screen_from(regime, done)
        stop = done + found.size - regime.size
        extended = Extended(rule, regime, items[done:stop], positions[done:stop])
        if (alarm := next(filter(None, map(extended.alarm, found.suspects)), None)) is None:
            regime, done = extended.settled(found.size, found.cuts), stop
        else:
            alarms.append(alarm)
            regime, done = empty_regime(rule), int(positions.searchsorted(alarm.at)) + 1
    return Read(regime, size, tuple(alarms))


def _seconds(form: FloatForm[Theta, S]) -> float:
    """Roughly how long the NumPy screen takes."""
    return form.seconds(0, _CANDIDATES * len(form)) + _HULL_SECONDS * len(form)


def _one_by_one(
    rule: Rule[X, Theta, S], regime: Regime[S], seen: int, items: Items[X], kept: Ints
) -> Read[Theta, S]:
    alarms = []
    for i in kept.tolist():
        try:
            s = rule.model.ss(item := items[i : i + 1])
            if rule.form is None and _has_no_cost(rule, regime, s):
                without_gaps(item)  # a user's statistic may take in a NaN, and be spoilt for good
            regime, alarm = advance(rule, regime, seen + i, s)
        except ItemError as error:
            raise error.at(i) from None
        except Exception as error:
            error.add_note(f"raised at index {seen + i} of the stream")
            raise
        alarms += [alarm] if alarm else []
    return Read(regime, len(items), tuple(alarms))


def _has_no_cost(rule: Rule[X, Theta, S], regime: Regime[S], s: S) -> bool:
    fits = rule.fits(rule.model.merge_ss(regime.s, s), regime.size + 1)
    return any(fit.cost == -math.inf for fit in fits)
