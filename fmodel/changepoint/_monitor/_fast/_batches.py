"""Reading a batch: item by item, or through a screen."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, tee
from operator import attrgetter
from typing import Any, NamedTuple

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
_CANDIDATES = 24  # about as many as a regime has
_HULL_SECONDS = 1e-6  # for each item, in a loop that NumPy cannot take over


class _Column(NamedTuple):
    """A column whose single items are judged."""

    part: Part
    form: FloatForm[Any, Any]
    places: Ints
    """Of its values, among the items."""


def read(
    rule: Rule[X, Theta, S], regime: Regime[S], seen: int, items: Items[X], batch_size: int
) -> tuple[Regime[S], list[Alarm[Theta]]]:
    """Take in items from the position ``seen`` on. Their whole batch's size selects the screen."""
    kept = np.flatnonzero(present(rule.model, items))
    fast = len(kept) > _FEW and rule.form is not None
    seconds = partial(_seconds, batch_size)
    path = choose_path(rule.model, items, COST, seconds) if fast else Path(None, None)
    if path.form is None or (rule.has_hull and not has_one_feature(path.form)):
        return _one_by_one(rule, regime, seen, items, kept)
    form, packed, alarms = path.form, path.packed, []
    if len(kept) < len(items):
        items, form = take(items, kept), rows_of(form, kept)
        packed = packed and packed._replace(items=packed.items[kept])
    screen_from: Callable[[Regime[S], int, Iterator[int]], Screened] = partial(screen, rule, form)
    if packed is not None:
        from fmodel.changepoint._monitor._fast._kernel import compiled_screen

        screen_from = partial(compiled_screen, rule, form, packed)
    positions, columns = seen + kept, list(_columns(rule, items))
    while (done := int(positions.searchsorted(seen := max(seen, regime.start)))) < len(kept):
        most = min(regime.review - regime.size, len(kept) - done)
        ahead, passed = tee(_stops(rule, regime, columns, done, most))
        found = screen_from(regime, done, (size for size, _ in ahead))
        stop = done + found.size - regime.size
        extended = Extended(rule, regime, items[done:stop], positions[done:stop])
        size, is_spike = next(own for own in passed if own[0] >= found.size)
        alone = [Suspect(size)] if is_spike and size == found.size else []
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


def _columns(rule: Rule[X, Theta, S], items: Items[X]) -> Iterator[_Column]:
    shares = rule.shares(items) if rule.columns else []
    for j, k, part in rule.columns:
        xs = shares[j].items
        own = xs if k is None else real_rows(xs, rule.all_parts[j].model.width)[:, k : k + 1]
        form = float_form(part.model, own)
        assert form is not None
        yield _Column(part, form, np.arange(len(items))[shares[j].where])


def _stops(
    rule: Rule[X, Theta, S], regime: Regime[S], columns: Sequence[_Column], done: int, most: int
) -> Iterator[tuple[int, bool]]:
    """Sizes up to which a screen may take the regime, and whether the last item may be a spike.

    They end at the first spike. They are lazy, since a cut may raise an alarm long before it.
    """
    bounds = [*range(done, done + most, MOST if columns else most), done + most]
    searches = (_spikes(rule, regime, column, bounds) for column in columns)
    for stop, *found in zip(bounds[1:], *searches, strict=True):
        spikes = [int(places[0]) + 1 for places in found if len(places)]
        yield regime.size + min(spikes, default=stop) - done, bool(spikes)
        if spikes:
            return


def _spikes(
    rule: Rule[X, Theta, S], regime: Regime[S], column: _Column, bounds: Sequence[int]
) -> Iterator[Ints]:
    """From each bound to the next, the places of the items that may raise an alarm alone."""
    old = column.part.fit(regime.s, regime.size)
    state, cost = column.form.state(old.s), old.cost
    for start, stop in pairwise(column.places.searchsorted(bounds)):
        form = rows_of(column.form, slice(start, stop))
        with np.errstate(all="ignore"):
            states = scanned(form, np.column_stack([state, item_states(form)]))
            costs, counts = costs_of(form, states, COST), states[0, :-1]
            if form.bases is not None:  # terms that differ from item to item do not cancel
                costs -= np.append(0, form.log_bases().cumsum()) + np.nan_to_num(costs[0] - cost)
            nats = surprise(counts, costs[:-1], costs[1:])
        flagged = ~(nats < TRUST * rule.spike) & (counts > 1) & (costs[:-1] != -math.inf)
        yield column.places[start:stop][flagged]
        state, cost = states[:, -1], costs[-1]


def _seconds(size: int, form: FloatForm[Theta, S]) -> float:
    """Roughly how long the NumPy screen takes over so many items."""
    return form.seconds(0, _CANDIDATES * size) + _HULL_SECONDS * size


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
