"""A monitor: the frozen state of a watch over a stream."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise
from typing import Generic, Self

from fmodel.changepoint._monitor._fast import (
    MOST_PENDING,
    Sketch,
    few_numbers,
    read,
    settled,
    sketch_of,
    sketched,
)
from fmodel.changepoint._monitor._plain import Alarm, Regime, empty_regime
from fmodel.changepoint._monitor._quiet import calibrated_rule
from fmodel.changepoint._monitor._rule import Rule, Watchable
from fmodel.changepoint._monitor._threshold import independent_threshold
from fmodel.core import (
    Batch,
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
    require_capability,
    show,
)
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

    model: Watchable[X, Theta, S]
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

    def step(self, batch: Batch[X], /) -> tuple[Self, tuple[Alarm[Theta], ...]]:
        """The monitor after these items, and the alarms that they raise. Write one item as [x]."""
        if values := few_numbers(batch):
            rule, old = self._rule, self._sketch
            new = sketched(rule, old, values) if old else sketch_of(rule, self._regime, values)
            if new is not None:
                seen, regime, pending = (
                    self.seen + len(values),
                    self._regime,
                    self._pending + values,
                )
                if len(pending) >= MOST_PENDING:
                    regime, pending = settled(rule, regime, seen, pending, new), ()
                return self._with(seen, regime, pending, new), ()
        try:
            items, columns = bound_next(batch, self.model, self._columns)
            regime, size, alarms = read(self._rule, self._settled(), self.seen, items)
        except ItemError as error:
            complaint = f"of the stream {error.complaint}"
            raise ItemError(self.seen + error.index, complaint, error.column) from None
        later = self._with(self.seen + size, regime, (), None)
        vars(later).update(_columns=columns)
        return later, alarms

    def alarms(self, batches: Iterable[Batch[X]], /) -> Iterator[Alarm[Theta]]:
        """The alarms of a stream of batches. It is lazy, so the stream may be endless."""
        state = self
        for batch in batches:
            state, alarms = state.step(batch)
            yield from alarms

    @cached_property
    def _rule(self) -> Rule[X, Theta, S]:
        return Rule(self.model, self.false_alarm_every, self.threshold)

    @cached_property
    def _sketch(self) -> Sketch | None:
        """That of the regime and the pending items. With none pending, it is made when needed."""
        return sketch_of(self._rule, self._regime, self._pending) if self._pending else None

    def _settled(self) -> Regime[S]:
        """The regime with the pending items."""
        if not (self._pending and self._sketch):
            return self._regime
        return settled(self._rule, self._regime, self.seen, self._pending, self._sketch)

    def _with(
        self, seen: int, regime: Regime[S], pending: tuple[float, ...], sketch: Sketch | None
    ) -> Self:
        """``replace``, which keeps what is cached, and takes a fifth of the time."""
        changed = object.__new__(type(self))
        own = vars(changed)
        own.update(self.__dict__)
        own["seen"], own["_regime"], own["_pending"], own["_sketch"] = seen, regime, pending, sketch
        return changed

    def _key(self) -> tuple[object, ...]:
        return self.model, self.false_alarm_every, self.threshold, self.seen, self._settled()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Monitor) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((self.threshold, self.seen))

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return (
            f"Monitor({self.model!r}, false_alarm_every={self.false_alarm_every:g}, "
            f"threshold={self.threshold:.4g}, seen={self.seen})"
        )

    def _check(self) -> None:
        """Refuse a stored state that no stream could have left."""
        regime, rule = self._regime, self._rule
        cuts = [[*(piece.cut for piece in chain), regime.size] for chain in regime.chains]
        sides = (1, 1 + rule.has_hull) if rule.form is None else (1 + rule.has_hull,)
        if not (
            self.threshold > 0
            and _SHORTEST_RUN <= self.false_alarm_every < math.inf
            and 0 <= regime.size <= self.seen - len(self._pending) < 2**62
            and (len(cuts) in sides if regime.size else not cuts)
            and all(own[0] == 0 and all(a < b for a, b in pairwise(own)) for own in cuts)
            and (not self._pending or self._sketch is not None)
        ):
            raise DataError("the monitor's state does not fit together")
        for chain in regime.chains:
            for piece in chain:
                self.model.merge_ss(regime.s, piece.s)


@fallible
def monitor(
    model: Watchable[X, Theta, S],
    *,
    false_alarm_every: float = 10_000,
    quiet: Batch[X] | None = None,
    seed: int = 0,
) -> Monitor[X, Theta, S]:
    """A watch over a stream, which raises an alarm soon after the model's theta changes.

    While nothing changes, it raises one about every ``false_alarm_every`` items. That assumes
    independent items that follow the model, unless ``quiet`` gives a stretch of normal data. The
    model is then calibrated on it, and the threshold is set by resampling it with this ``seed``.
    The quiet data is no part of the stream. After an alarm, the monitor learns theta afresh.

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
    columns: Names = ()
    if quiet is None:
        rule = Rule(model, every, independent_threshold(model, every))
    else:
        quiet, columns = bound(quiet, model)
        rule = calibrated_rule(model, quiet, every, seed)
    return Monitor(rule.model, every, rule.threshold, 0, empty_regime(rule), _columns=columns)
