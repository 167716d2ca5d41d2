"""A monitor: the frozen state of a watch over a stream."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Generic, Self

import numpy as np

from fmodel._engine import Merging
from fmodel.changepoint._monitor._fast import (
    MOST_PENDING,
    Sketch,
    few_numbers,
    read,
    settled,
    sketch_of,
    sketched,
)
from fmodel.changepoint._monitor._noise import Noise, unknown_noise
from fmodel.changepoint._monitor._plain import Alarm, Regime, empty_regime, regime_of
from fmodel.changepoint._monitor._quiet import after_quiet, calibrated
from fmodel.changepoint._monitor._rule import Rule, independent_threshold
from fmodel.changepoint._monitor._scored import PROPOSED, Held, inflation, quiet_held, read_held
from fmodel.core import (
    Batch,
    CapabilityError,
    DataError,
    Estimable,
    ItemError,
    Mergeable,
    Names,
    ParameterError,
    S,
    Theta,
    X,
    bound,
    bound_next,
    fallible,
    is_iterative,
    prepared,
    require_capability,
    show,
)
from fmodel.core._batches import Items
from fmodel.core._support import positive, whole_number

_SHORTEST_RUN = 10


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
    """The gain, in nats, above which a cut raises an alarm."""
    seen: int
    """The number of items so far, which is the position of the next."""
    _regime: Regime[S]
    _pending: tuple[float, ...] = ()
    """The latest items, if they are known to raise no alarm and are not yet in the regime."""
    _columns: Names = field(default=(), metadata={"since": 3})
    """Those of the first table that it saw, by which it reads later ones."""
    _noise: Noise = field(default=Noise(), metadata={"since": 3})
    _held: Held | None = field(default=None, metadata={"since": 3})
    """The regime, in place of the other, if the model's fits are slow searches."""

    def step(self, batch: Batch[X], /) -> tuple[Self, tuple[Alarm[Theta], ...]]:
        """The monitor after these items, and the alarms that they raise. Write one item as [x]."""
        values, due = few_numbers(batch), self._noise.due or math.inf
        usual = not self._regime.raised and self._regime.start <= self.seen < due - len(values)
        if values and usual:
            rule, old = self._rule, self._sketch
            new = (
                sketched(rule, old, values)
                if old
                else sketch_of(rule, self._regime, self._noise, values)
            )
            if new is not None:
                later = self._with(
                    seen=self.seen + len(values), _pending=self._pending + values, _sketch=new
                )
                return later._settled() if len(later._pending) >= MOST_PENDING else later, ()
        state, alarms, first = self._settled(), list[Alarm[Theta]](), self.seen
        try:
            batch, columns = bound_next(batch, self.model, self._columns)
            items = prepared(self.model, batch)
            size = len(items)
            while (due := state._noise.due or math.inf) <= self.seen + size:
                state, found = state._read(items[first - self.seen : int(due) - self.seen], size)
                state, alarms, first = state._refitted(), alarms + found, state.seen
            rest = items[first - self.seen :] if first > self.seen else items
            state, found = state._read(rest, size)
        except ItemError as error:
            complaint = f"of the stream {error.complaint}"
            raise ItemError(first + error.index, complaint, error.column) from None
        return state._with(_columns=columns), (*alarms, *found)

    def alarms(self, batches: Iterable[Batch[X]], /) -> Iterator[Alarm[Theta]]:
        """The alarms of a stream of batches. It is lazy, so the stream may be endless."""
        state = self
        for batch in batches:
            state, alarms = state.step(batch)
            yield from alarms

    def _read(self, items: Items[X], batch_size: int) -> tuple[Self, list[Alarm[Theta]]]:
        if self._held is not None:
            held, alarms = read_held(self._rule, self._held, self.seen, items)
            return self._with(seen=self.seen + len(items), _held=held), alarms
        noise, watched = self._noise.read(self._rule.model, items)
        regime, alarms = read(self._rule, self._regime, self.seen, watched, batch_size)
        seen = self.seen + len(items)
        return self._with(seen=seen, _regime=regime, _noise=noise, _sketch=None), alarms

    def _refitted(self) -> Self:
        """With new filters. If they change the innovations, the regime takes those in again."""
        noise = self._noise.refitted(self.model, self.seen)
        later, regime = replace(self, _noise=noise), self._regime
        old, new = self._rule, later._rule
        if not (old.is_filtered or new.is_filtered):
            return later
        s = old.unfiltered(regime.s)
        if new.is_filtered:
            fits = [part.fit(regime.s, regime.size) for part in old.all_parts]
            s = new.model.latest_ss(s, fits, dict(self._noise.replayed(noise)))
        return later._with(_regime=regime_of(new, s, regime.size, max(regime.start, self.seen)))

    @cached_property
    def _rule(self) -> Rule[X, Theta, S]:
        return Rule(self.model, self.false_alarm_every, self.threshold, self._noise)

    @cached_property
    def _sketch(self) -> Sketch | None:
        """That of the regime and the pending items. With none pending, it is made when needed."""
        pending = self._pending
        return sketch_of(self._rule, self._regime, self._noise, pending) if pending else None

    def _settled(self) -> Self:
        """The same monitor, with the pending items in its regime."""
        if not (self._pending and self._sketch):
            return self
        pending: Any = np.array(self._pending)
        noise, items = self._noise.read(self._rule.model, pending)
        regime = settled(self._rule, self._regime, self.seen, items, self._sketch)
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
        sides = (1, 1 + rule.has_hull) if rule.form is None else (1 + rule.has_hull,)
        if not (
            self.threshold > 0
            and _SHORTEST_RUN <= self.false_alarm_every < math.inf
            and 0 <= regime.size <= self.seen + noise.quiet - len(self._pending) < 2**62
            and (noise.due is None or self.seen < noise.due)
            and (len(cuts) in sides if regime.size else not cuts)
            and all(own[0] == 0 and all(a < b for a, b in pairwise(own)) for own in cuts)
            and (not self._pending or self._sketch is not None)
            and (self._held is None or self._held.fits(self.seen))
        ):
            raise DataError("the monitor's state does not fit together")
        if self._held is not None:
            rule.model.ss(self._held.items)
        for chain in regime.chains:
            for piece in chain:
                rule.model.merge_ss(regime.s, piece.s)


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
    items, columns = None, tuple[str, ...]()
    if quiet is not None:
        quiet, columns = bound(quiet, model)
        model, items = calibrated(model, quiet)
    if items is not None and not is_iterative(model):
        rule, regime = after_quiet(model, items, every, seed)
        return Monitor(model, every, rule.threshold, 0, regime, (), columns, rule.noise)
    held = Held() if is_iterative(model) else None
    try:
        noise, aim = (Noise(), PROPOSED * every) if held else (unknown_noise(model), every)
        threshold = independent_threshold(rule := Rule[X, Theta, S](model, aim, math.inf, noise))
    except CapabilityError as error:
        raise CapabilityError(f"{error}; or pass quiet=, on which the model calibrates") from None
    if items is not None:
        held, threshold = quiet_held(items), threshold * inflation(rule, items)
    return Monitor(model, every, threshold, 0, empty_regime(rule), (), columns, rule.noise, held)
