"""A monitor: the frozen state of a watch over a stream."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Generic, Self

import numpy as np

from fmodel.changepoint._monitor._batches import extended, read
from fmodel.changepoint._monitor._noise import Noise, unknown_noise
from fmodel.changepoint._monitor._plain import Alarm, Alarms, Regime, regime_of
from fmodel.changepoint._monitor._quiet import after_quiet, calibrated
from fmodel.changepoint._monitor._rule import Rule
from fmodel.changepoint._monitor._scored import Held, first_held, read_held
from fmodel.changepoint._monitor._singles import (
    MOST_PENDING,
    Sketch,
    few_numbers,
    sketch_of,
    sketched,
    vertices,
)
from fmodel.core import (
    Batch,
    CapabilityError,
    DataError,
    Estimable,
    ItemError,
    Iterative,
    Mergeable,
    Merging,
    Names,
    ParameterError,
    S,
    Theta,
    X,
    bound,
    bound_next,
    fallible,
    prepared,
    require_capability,
    show,
)
from fmodel.core._batches import Items
from fmodel.core._support import positive, whole_number

_SHORTEST_RUN = 10
_MOST_CELLS = 2**18  # items times parameters at a time, which bounds memory and the wait for Ctrl-C


@dataclass(frozen=True, eq=False, repr=False)
class Monitor(Generic[X, Theta, S]):
    """What ``monitor`` returns. It is a value: ``step`` gives a new one, and leaves this as it is.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> start = run(monitor(Poisson()))
    >>> later, alarms = start.step([5, 4, 6] * 100)
    >>> start.seen, later.seen, alarms
    (0, 300, ())
    >>> [(alarm.at, alarm.change) for alarm in later.alarms([[0], [0, 0]])]
    [(301, 300)]
    """

    model: Merging[X, Theta, S]
    """The model, calibrated on the quiet data if there was any."""
    false_alarm_every: float
    threshold: float
    """The gain, in nats, above which a cut raises an alarm in noise that follows the model."""
    seen: int
    """The number of items so far, which is the position of the next."""
    _regime: Regime
    _pending: tuple[float, ...] = ()
    """The latest items, if they are known to raise no alarm and are not yet in the regime."""
    _columns: Names = field(default=(), metadata={"since": 3})
    """Those of the first table that it saw, by which it reads later ones."""
    _noise: Noise = field(default=Noise(), metadata={"since": 3})
    _held: Held | None = field(default=None, metadata={"since": 3})
    """The regime, in place of the other, if the model's fits are slow searches."""

    def step(self, batch: Batch[X], /) -> tuple[Self, tuple[Alarm[Theta], ...]]:
        """The monitor after these items, and the alarms that they raise. Write one item as [x]."""
        values = few_numbers(batch)
        old = values and (self._sketch or self._first_sketch(values[0]))
        if old and (sketch := sketched(old, values)):
            pending = self._pending + values
            later = self._with(seen=self.seen + len(values), _pending=pending, _sketch=sketch)
            return later._settled() if len(pending) >= MOST_PENDING else later, ()
        state, alarms = self._settled(), Alarms()
        try:
            batch, columns = bound_next(batch, self.model, self._columns)
            items = prepared(self.model, batch)
            while (done := state.seen - self.seen) < len(items):
                most = min(_MOST_CELLS // self.model.dof + 1, state._noise.room(state.seen))
                state, found = state._read(items[done : done + most], len(items))
                alarms += found
        except ItemError as error:
            complaint = f"of the stream {error.complaint}"
            raise ItemError(state.seen + error.index, complaint, error.column) from None
        return state._with(_columns=columns), tuple(alarms)

    def alarms(self, batches: Iterable[Batch[X]], /) -> Iterator[Alarm[Theta]]:
        """The alarms of a stream of batches. It is lazy, so the stream may be endless."""
        state = self
        for batch in batches:
            state, alarms = state.step(batch)
            yield from alarms

    def _read(self, items: Items[X], batch_size: int) -> tuple[Self, Alarms]:
        rule, seen = self._rule, self.seen + len(items)
        if self._held is not None:
            held, alarms = read_held(rule, self._held, self.seen, items)
            return self._with(seen=seen, _held=held), alarms
        noise, feed = rule.fed(self._noise, items, self.seen)
        try:
            regime, alarms = read(rule, self._regime, feed, batch_size)
        except ItemError as error:
            raise error.at(int(feed.positions[error.index]) - self.seen) from None
        later = self._with(seen=seen, _regime=regime, _noise=noise, _sketch=None)
        return later._refitted() if seen == noise.due else later, alarms

    def _refitted(self) -> Self:
        """With new filters. If they change the innovations, the regime takes those in again."""
        old, regime = self._rule, self._regime
        new = replace(old, noise=self._noise.refitted(self.model, self.seen))
        rise = 1 if new.noise.is_resampled else new.chi_squared() / old.chi_squared()
        later = replace(self, _noise=new.noise, threshold=rise * self.threshold)
        if not (old.filtered or new.filtered):
            return later
        fits, s = old.fits(regime.s, regime.size), old.unfiltered(regime.s)
        past = {own.number: own.history for own in self._noise.channels}
        others = [c.replayed(past[c.number], int(fits[c.number].size)) for c in new.filtered]
        s, start = (s, *others) if others else s, max(regime.start, self.seen)
        return later._with(_regime=regime_of(new, s, regime.size, start))

    @cached_property
    def _rule(self) -> Rule:
        return Rule(self.model, self._noise, self.false_alarm_every, self.threshold)

    def _first_sketch(self, near: float) -> Sketch | None:
        seen = self.seen - len(self._pending)
        return sketch_of(self._rule, self._regime, self._noise, seen, near)

    @cached_property
    def _sketch(self) -> Sketch | None:
        """That of the regime and the pending items. With none pending, it is made when needed."""
        first = self._pending and self._first_sketch(self._pending[0])
        return sketched(first, self._pending) if first else None

    def _settled(self) -> Self:
        """The same monitor, with the pending items in its regime."""
        if not (self._pending and self._sketch):
            return self
        rule, old, count = self._rule, self._regime, len(self._pending)
        noise, feed = rule.fed(self._noise, np.array(self._pending), self.seen - count)
        cuts = [[cut for cut, *_ in vertices(last)] for last in self._sketch[-2:]]
        regime = extended(rule, old, feed, -old.size, old.size + count, cuts)
        return self._with(_regime=regime, _pending=(), _noise=noise)

    def _with(self, **changes: object) -> Self:
        """``replace``, which keeps what is cached, and takes a fifth of the time."""
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__, **changes)
        return changed

    def _key(self) -> tuple[object, ...]:
        state = self._settled().__getstate__()
        return tuple(x for name, x in state.items() if name != "_columns")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Monitor) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((self.threshold, self.seen))

    def __getstate__(self) -> dict[str, object]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def __repr__(self) -> str:
        return (
            f"Monitor({self.model!r}, false_alarm_every={self.false_alarm_every:g}, "
            f"threshold={self.threshold:.4g}, seen={self.seen})"
        )

    def _check(self) -> None:
        """Refuse a stored state that no stream could have left."""
        regime, rule, noise = self._regime, self._rule, self._noise
        cuts = [[*(piece.cut for piece in chain), regime.size] for chain in regime.chains]
        sides = (1, 2) if rule.form is None else (1 + rule.has_hull,)
        if not (
            self.threshold > 0
            and _SHORTEST_RUN <= self.false_alarm_every < math.inf
            and 0 <= regime.size <= self.seen + noise.quiet - len(self._pending) < 2**62
            and (noise.room(self.seen) > 0)
            and (len(cuts) in sides if regime.size else not cuts)
            and all(own[0] == 0 and all(a < b for a, b in pairwise(own)) for own in cuts)
            and (not self._pending or self._sketch is not None)
            and (self._held is None or self._held.fits(self.seen))
        ):
            raise DataError("the monitor's state does not fit together")
        rule.fed(noise, [], self.seen)  # which tries the filters
        rule.model.ss(self._held.items if self._held else [])
        for chain in regime.chains:
            for piece in chain:
                rule.merge(regime.s, piece.s)


@fallible
def monitor(
    model: Merging[X, Theta, S],
    *,
    false_alarm_every: float = 10_000,
    quiet: Batch[X] | None = None,
    seed: int = 0,
) -> Monitor[X, Theta, S]:
    """A watch over a stream, which raises an alarm soon after the model's theta changes.

    While nothing changes, it raises one about every ``false_alarm_every`` items. Real numbers may
    be autocorrelated or heavy-tailed, which it learns as it goes; other items must be independent
    and follow the model. ``quiet`` is a stretch of normal data, which shows it the noise and theta
    at once. It sets the threshold by resampling with this ``seed``, and positions do not count it.

    >>> from fmodel import run
    >>> from fmodel.models import GaussianMean
    >>> watch = run(monitor(GaussianMean(sd=1)))
    >>> watch, (alarm,) = watch.step([0.0] * 50 + [3.0] * 50)
    >>> alarm.at, alarm.change, alarm.before, alarm.after
    (52, 50, 0.0, 3.0)
    """
    require_capability(model, Estimable, "monitor")
    require_capability(model, Mergeable, "monitor")
    seed = whole_number("seed", seed, least=0)
    every = positive("false_alarm_every, which counts items,", false_alarm_every)
    if every < _SHORTEST_RUN:
        raise ParameterError(
            f"false_alarm_every is a number of items, at least {_SHORTEST_RUN}, not "
            f"{show(false_alarm_every)}; for a probability p per item, pass 1 / p"
        )
    if model.dof < 1:
        raise ParameterError("the model has no free parameter, so nothing in it can change")
    items, columns = None, Names()
    if quiet is not None:
        quiet, columns = bound(quiet, model)
        model, items = calibrated(model, quiet)
    try:
        rule = Rule(model, Noise() if isinstance(model, Iterative) else unknown_noise(model), every)
        threshold, regime, held = rule.chi_squared(), regime_of(rule, rule.empty, 0, 0), None
    except CapabilityError as error:
        raise CapabilityError(f"{error}; or pass quiet=, on which the model calibrates") from None
    if isinstance(model, Iterative):
        threshold, held = first_held(rule, [] if items is None else items)
    elif items is not None:
        rule, regime = after_quiet(rule, items, np.random.default_rng(seed))
        threshold = rule.threshold
    return Monitor(model, every, threshold, 0, regime, (), columns, rule.noise, held)
