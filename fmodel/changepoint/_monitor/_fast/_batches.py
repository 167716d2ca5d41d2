"""Reading a batch: item by item, or through a screen."""

import heapq
import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from fmodel._engine import (
    COST,
    FloatForm,
    Path,
    choose_path,
    costs_of,
    float_form,
    item_states,
    rows_of,
    scanned,
)
from fmodel.changepoint._monitor._fast._arrays import MOST, screen
from fmodel.changepoint._monitor._fast._screen import TRUST, Extended, Screened, Suspect
from fmodel.changepoint._monitor._parts import Part, surprise
from fmodel.changepoint._monitor._plain import Alarm, Regime, advance, restarted
from fmodel.changepoint._monitor._rule import Rule, has_one_feature
from fmodel.core import Ints, ItemError, S, Theta, X, present
from fmodel.core._batches import Items, real_rows, take, without_gaps

_FEW = 8  # items, which take no longer one by one than a screen takes to start
_AHEAD = 2**13  # items that are searched for a spike, before the kernel runs up to the first
_CANDIDATES = 24  # about as many as a regime has
_HULL_SECONDS = 1e-6  # for each item, in a loop that NumPy cannot take over


def read(
    rule: Rule[X, Theta, S], regime: Regime[S], seen: int, items: Items[X]
) -> tuple[Regime[S], list[Alarm[Theta]]]:
    """Take in a batch, whose first item has the position ``seen``."""
    kept = np.flatnonzero(present(rule.model, items))
    fast = len(kept) > _FEW and rule.form is not None
    path = choose_path(rule.model, items, COST, _seconds) if fast else Path(None, None)
    if path.form is None or (rule.has_hull and not has_one_feature(path.form)):
        return _one_by_one(rule, regime, seen, items, kept)
    form, packed, alarms = path.form, path.packed, []
    if len(kept) < len(items):
        items, form = take(items, kept), rows_of(form, kept)
        packed = packed and packed._replace(items=packed.items[kept])
    screen_from: Callable[[Regime[S], int, int], Screened] = partial(screen, rule, form)
    if packed is not None:
        from fmodel.changepoint._monitor._fast._kernel import compiled_screen

        screen_from = partial(compiled_screen, rule, form, packed)
    positions, columns = seen + kept, list(_columns(rule, items))
    while (done := int(positions.searchsorted(seen := max(seen, regime.start)))) < len(kept):
        ahead = done + (MOST if packed is None else _AHEAD) if columns else len(kept)
        spikes = sorted(
            {size for own in columns for size in _spikes(rule, regime, *own, done, ahead)}
        )
        last_size = min(regime.review, regime.size + ahead - done, *spikes[:1])
        found = screen_from(regime, done, last_size - regime.size)
        stop = done + found.size - regime.size
        extended = Extended(rule, regime, items[done:stop], positions[done:stop])
        alone = [Suspect(size) for size in spikes[:1] if size == found.size]
        for suspect in heapq.merge(alone, found.suspects, key=attrgetter("size")):
            if (best := extended.passed(suspect)) is not None:
                i = done + suspect.size - regime.size - 1
                at, last = int(positions[i]), rule.model.ss(items[i : i + 1])
                regime, alarm = restarted(rule, regime, best, suspect.size, at, last)
                alarms += [alarm] if alarm else []
                break
        else:
            regime, seen = extended.settled(found.size, found.cuts), int(positions[stop - 1]) + 1
    return regime, alarms


def _columns(
    rule: Rule[X, Theta, S], items: Items[X]
) -> Iterator[tuple[Part, FloatForm[Any, Any], Ints]]:
    """For each column whose single items are judged: its model, its values and their places."""
    shares = rule.shares(items) if rule.columns else []
    for j, k, part in rule.columns:
        xs = shares[j].items
        own = xs if k is None else real_rows(xs, rule.all_parts[j].model.width)[:, k : k + 1]
        form = float_form(part.model, own)
        assert form is not None
        yield part, form, np.arange(len(items))[shares[j].where]


def _spikes(
    rule: Rule[X, Theta, S],
    regime: Regime[S],
    part: Part,
    form: FloatForm[Any, Any],
    places: Ints,
    done: int,
    stop: int,
) -> list[int]:
    """The sizes of the regime at which the last item may raise an alarm in this column."""
    some = slice(*places.searchsorted([done, stop]))
    form, old = rows_of(form, some), part.fit(regime.s, regime.size)
    with np.errstate(all="ignore"):
        states = scanned(form, np.column_stack([form.state(old.s), item_states(form)]))
        costs = costs_of(form, states, COST)
        if form.bases is not None:  # terms that differ from item to item do not cancel
            costs -= np.append(0, form.log_bases().cumsum()) + np.nan_to_num(costs[0] - old.cost)
        nats = surprise(states[0, :-1], costs[:-1], costs[1:])
    flagged = ~(nats < TRUST * rule.spike) & (states[0, :-1] > 1) & (costs[:-1] != -math.inf)
    sizes: list[int] = (regime.size + 1 + places[some][flagged] - done).tolist()
    return sizes


def _seconds(form: FloatForm[Theta, S]) -> float:
    """Roughly how long the NumPy screen takes."""
    return form.seconds(0, _CANDIDATES * len(form)) + _HULL_SECONDS * len(form)


def _one_by_one(
    rule: Rule[X, Theta, S], regime: Regime[S], seen: int, items: Items[X], kept: Ints
) -> tuple[Regime[S], list[Alarm[Theta]]]:
    alarms = []
    for i in kept.tolist():
        try:
            s = rule.model.ss(item := items[i : i + 1])
            if seen + i < regime.start:
                continue
            if rule.form is None and _has_no_cost(rule, regime, s):
                without_gaps(item)  # a user's statistic may take in a NaN, and be spoilt for good
            regime, alarm = advance(rule, regime, seen + i, s)
        except ItemError as error:
            raise error.at(i) from None
        except Exception as error:
            error.add_note(f"raised at index {seen + i} of the stream")
            raise
        alarms += [alarm] if alarm else []
    return regime, alarms


def _has_no_cost(rule: Rule[X, Theta, S], regime: Regime[S], s: S) -> bool:
    fits = rule.fits(rule.model.merge_ss(regime.s, s), regime.size + 1)
    return any(fit.cost == -math.inf for fit in fits)
