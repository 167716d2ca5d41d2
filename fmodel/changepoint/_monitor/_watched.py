"""What is watched: the model's parts, each on its own items or else on their innovations.

The independent parts are a product's columns, the labels of ``given``, or the model itself.
Each column of real numbers has a filter. It is fitted to the quiet data, and again whenever the
items have doubled, until there are enough. The fit takes no notice of alarms, nor of batches.

If no filter changes anything, the statistic is the model's own. Otherwise it is a tuple of that,
which gives an alarm its thetas, and the statistic of each filtered part's innovations.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import call, itemgetter
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from fmodel._engine import UNFIT, FloatForm, Merging, float_form
from fmodel.changepoint._monitor._filter import MEMORY, Filter, fitted_filter, without_glitches
from fmodel.core import (
    Batch,
    DataError,
    Floats,
    Ints,
    ItemError,
    S,
    Share,
    Theta,
    X,
    calibrate,
    composite,
    describe,
    lprs_of,
    present,
    small_sample_of,
    width_of,
)
from fmodel.core._batches import Items, real_rows, reals, take

Model: TypeAlias = Merging[Any, Any, Any]
"""Python cannot map over a tuple of types, so those of a part's items, theta and statistic go."""
Path: TypeAlias = tuple[Callable[[Any], object], ...]
Form: TypeAlias = FloatForm[object, object]

_PER_PARAMETER = 100
"""Items for each parameter. A part that cannot be fitted to so many would never raise an alarm."""
_FIRST, _ENOUGH = 32, 2048
"""Items at the first fit, and at the last, which knows the spread to within 2%."""
AMPLE = 256
"""So many quiet items settle filters that do anything but scale. In the stream, the wander or the
bursts that they show to be normal could be taken for shifts."""
_APART = 1009  # places between the jitters of two columns, so that they are uncorrelated


class Fit(NamedTuple):
    """One part's share of some items."""

    s: object
    size: float
    cost: float
    """``-ll`` at the mle, or ``-inf`` if these items have no spread or fix no theta."""


@dataclass(frozen=True, eq=False)
class Part:
    model: Model
    path: Path = ()
    """The steps from the whole model's statistic to its own."""

    @cached_property
    def is_counted(self) -> bool:
        """Whether its statistic tells how many items it holds, as the library's own do."""
        return getattr(self.model.ss([]), "n", None) == 0

    def pick(self, s: object) -> object:
        for step in self.path:
            s = step(s)
        return s

    def fit(self, s: object, size: int, cost: float | None = None) -> Fit:
        """Its share of the whole model's statistic of so many items. The cost may be known."""
        s = self.pick(s)
        own = getattr(s, "n", size) if self.path and self.is_counted else size
        return Fit(s, own, (self._cost(s, s) if own else 0.0) if cost is None else cost)

    def gain(self, whole: Fit, before: Fit, after: Fit) -> float:
        """A side with no finite cost keeps the theta of the whole, so only the other side gains."""
        if whole.cost == -math.inf:
            return 0.0
        a = before.cost if math.isfinite(before.cost) else self._cost(before.s, whole.s)
        b = after.cost if math.isfinite(after.cost) else self._cost(after.s, whole.s)
        return whole.cost - a - b if math.isfinite(a + b) else 0.0

    def check(self, whole: Fit) -> None:
        """Bring to light why a long regime has no finite cost."""
        long = whole.cost == -math.inf and whole.size >= _PER_PARAMETER * self.model.dof
        if long and math.isnan(self.model.ll(whole.s, self.model.mle(whole.s))):
            raise DataError(
                f"the model's likelihood of the last {whole.size:,.0f} items is NaN; "
                "write 0 * log(0) with fmodel.models.xlogy, and pass only finite items"
            )

    def _cost(self, s: object, fitted_to: object) -> float:
        try:
            ll = float(self.model.ll(s, self.model.mle(fitted_to)))
        except UNFIT:
            return -math.inf
        return -math.inf if math.isnan(ll) else -ll


def parts_in(model: Model, path: Path = ()) -> Iterator[Part]:
    if (whole := composite(model)) is None:
        yield Part(model, path)
        return
    for j, family in enumerate(whole.parts):
        yield from parts_in(family, (*path, whole.split_ss, itemgetter(j)))


def shares_in(model: Model, xs: Batch[object]) -> Iterator[Share]:
    """What each part sees of a batch."""
    if (whole := composite(model)) is None:
        yield Share(xs)
        return
    for family, outer in zip(whole.parts, whole.shares(xs), strict=True):
        try:
            for own in shares_in(family, outer.items):
                where = own.positions if outer.positions is None else outer.positions[own.where]
                yield Share(own.items, where, own.column or outer.column)
        except ItemError as error:
            raise outer.placed(error) from None


def estimate(model: Merging[X, Theta, S], side: S, both: S) -> Theta | None:
    """The mle of one side. A part that has none there takes that of both sides, or else None."""
    with suppress(*UNFIT):
        return model.mle(side)
    if (whole := composite(model)) is not None:
        thetas = map(estimate, whole.parts, whole.split_ss(side), whole.split_ss(both))
        theta: Theta = whole.join_theta(list(thetas))
        return theta
    with suppress(*UNFIT):
        return model.mle(both)
    return None


class Channel(NamedTuple):
    """A part of the model whose items are real numbers."""

    number: int
    model: Model
    """The part, as it sees the innovations."""
    filters: tuple[Filter, ...]
    """One for each column."""
    recent: tuple[float, ...] = ()
    """The stream's latest rows, end to end."""
    history: tuple[float, ...] = ()
    """All the rows so far, until the filters are settled."""

    def rows(self, share: Share) -> Floats:
        try:
            width = width_of(self.model)
            return real_rows(share.items, width) if width else reals(share.items)[:, None]
        except ItemError as error:
            raise share.placed(error) from None

    def share(self, rows: Floats) -> Share:
        """The rows that have no NaN, as the part reads them."""
        where = np.flatnonzero(~np.isnan(rows).any(axis=1)) if np.isnan(rows).any() else None
        known = rows if where is None else rows[where]
        return Share(known if width_of(self.model) else known[:, 0], where)

    def statistic(self, rows: Floats) -> object:
        return self.model.ss(self.share(rows).items)

    def innovations(self, rows: Floats, positions: Ints) -> Floats:
        """Those of the next rows, which have these positions in the stream."""
        values = np.append(self.recent, rows).reshape(-1, len(self.filters))
        positions = np.pad(positions, (old := len(values) - len(rows), 0))
        columns = enumerate(zip(self.filters, values.T, strict=True), self.number)
        return np.array([f.innovations(x, positions + _APART * k) for k, (f, x) in columns]).T[old:]

    def after(self, rows: Floats, learning: bool) -> Self:
        """The channel when these rows have passed."""
        recent = (*self.recent, *rows[-MEMORY:].ravel().tolist())[-MEMORY * len(self.filters) :]
        history = (*self.history, *rows.ravel().tolist()) if learning else ()
        return self._replace(recent=recent, history=history)

    def replayed(self, history: tuple[float, ...], size: int) -> object:
        """The statistic of the innovations of a history's last rows, glitches aside."""
        columns = np.reshape(history, (-1, len(self.filters))).T
        usual = np.array([without_glitches(column)[1] for column in columns]).T
        return self.statistic(
            self._replace(recent=()).innovations(usual, np.arange(len(usual)))[::-1][:size]
        )

    def fitted(self, model: Model, in_stream: bool, has_quiet: bool) -> Self:
        """Without quiet data, a known sd stands unless long sums vary more than it allows."""
        rows = np.reshape(self.history, (-1, len(self.filters)))
        if (n := len(rows)) < _FIRST:
            return self
        filters, sds = zip(
            *(fitted_filter(x, in_stream, small_sample_of(model).bartlett > 0) for x in rows.T),
            strict=True,
        )
        if model.dof == 1 and sds[0]:
            own, error = filters[0], 1 / math.sqrt(2 * n)
            gain = _known_sd(model, own.mean, sds[0]) / sds[0]
            of_sums = gain * max(1 - sum(own.weights), 1 / math.sqrt(n))
            stands = not (has_quiet or own.is_heavy) and of_sums > 1 - 3 * error
            filters = (Filter() if stands else replace(own, gain=gain / (1 + error / 2)),)
        items = self.share(rows).items
        if not math.isfinite(Part(model).fit(model.ss(items), n).cost):
            model = calibrate(model, items)  # else a constant column would hide the others
        return self._replace(model=model, filters=filters)


def _known_sd(model: Model, mean: float, sd: float) -> float:
    """The sd that the curvature of the model's ``lpr`` implies, near such values."""
    xs = mean + sd * np.array([-1.0, 0, 1])
    low, middle, high = lprs_of(model, model.mle(model.ss(xs[::2])), xs)
    return sd / math.sqrt(drop) if 0 < (drop := 2 * middle - low - high) < math.inf else sd


class Noise(NamedTuple):
    channels: tuple[Channel, ...] = ()
    due: int | None = None
    """The position in the stream at which the filters are next fitted."""
    quiet: int = 0
    """The number of quiet items."""
    is_resampled: bool = True
    """Whether the threshold comes from the data. If not, it allows for what the stream shows."""

    def room(self, seen: int) -> int:
        """The items until the next fit."""
        return (self.due or 2**62) - seen

    def refitted(self, model: Model, seen: int) -> Self:
        parts, size = list(parts_in(model)), self.quiet + seen
        new = tuple(c.fitted(parts[c.number].model, seen > 0, size > seen) for c in self.channels)
        ample = not seen and size >= AMPLE and any(f.lag for own in new for f in own.filters)
        if ample or size >= _ENOUGH or not new:
            return self._replace(channels=tuple(c._replace(history=()) for c in new), due=None)
        return self._replace(channels=new, due=seen + size)


def unknown_noise(model: Model) -> Noise:
    """That of a stream of which nothing has been seen."""
    widths = ((j, part.model, _real_width(part.model)) for j, part in enumerate(parts_in(model)))
    channels = tuple(Channel(j, own, (Filter(),) * width) for j, own, width in widths if width)
    return Noise(channels, _FIRST if channels else None, is_resampled=False)


def _real_width(model: Model) -> int:
    """The number of a part's columns, if each can be any real number and has a model of its own."""
    if (said := describe(model)).support != "reals":
        return 0
    if width := width_of(model):
        return width if said.marginal else 0
    with suppress(*UNFIT):
        both_signs = np.array([-900.0, -20, -1, 0, 3, 30, 700])
        return int(np.isfinite(lprs_of(model, model.mle(model.ss(both_signs)), both_signs)).all())
    return 0


class Feed(NamedTuple):
    """A batch as it is watched."""

    items: Items[object]
    positions: Ints
    """In the stream."""
    innovations: Sequence[Floats]
    """The rows of each filtered part. They are NaN where it has none."""

    def at(self, chosen: Ints) -> Self:
        innovations = [own[chosen] for own in self.innovations]
        return type(self)(take(self.items, chosen), self.positions[chosen], innovations)


@dataclass(frozen=True, eq=False)
class Watched:
    model: Model
    noise: Noise

    @cached_property
    def plain_parts(self) -> list[Part]:
        return list(parts_in(self.model))

    @cached_property
    def filtered(self) -> list[Channel]:
        return [
            own
            for own in self.noise.channels
            if own.model != self.plain_parts[own.number].model
            or any(f.weights or f.shrinkage or f.gain != 1 for f in own.filters)
        ]

    @cached_property
    def parts(self) -> list[Part]:
        parts = list(parts_in(self.model, (itemgetter(0),) if self.filtered else ()))
        for k, own in enumerate(self.filtered, 1):
            parts[own.number] = Part(own.model, (itemgetter(k),))
        return parts

    @cached_property
    def marginals(self) -> list[tuple[int, int, Part]]:
        """The model of each column of a part that has several: the part, the column, the model."""
        found = []
        for j in (own.number for own in self.noise.channels):
            part = self.parts[j]
            if (marginal := describe(part.model).marginal) and (width := width_of(part.model)):
                for k, own in enumerate(map(marginal, np.eye(width, dtype=np.bool_))):
                    found.append((j, k, Part(own.model, (*part.path, own.ss))))
        return found

    def unfiltered(self, s: object) -> object:
        """The model's own statistic of the same items."""
        return s[0] if self.filtered and isinstance(s, tuple) else s

    def ss(self, feed: Feed, start: int = 0, stop: int | None = None) -> object:
        pairs = zip(self.filtered, feed.innovations, strict=True)
        others = [own.statistic(rows[start:stop]) for own, rows in pairs]
        s = self.model.ss(feed.items[start:stop])
        return (s, *others) if others else s

    @cached_property
    def merge(self) -> Callable[[Any, Any], object]:
        merges = [self.model.merge_ss, *(own.model.merge_ss for own in self.filtered)]
        return (lambda a, b: tuple(map(call, merges, a, b))) if self.filtered else merges[0]

    @cached_property
    def nothing(self) -> Feed:
        rows = [np.empty((0, len(own.filters))) for own in self.filtered]
        return Feed([], np.arange(0), rows)

    @cached_property
    def empty(self) -> object:
        return self.ss(self.nothing)

    def fed(self, noise: Noise, items: Items[object], seen: int) -> tuple[Noise, Feed]:
        """The noise when these items have passed, and those of them that some part can use."""
        found = {c.number: np.full((len(items), len(c.filters)), np.nan) for c in self.filtered}
        positions = np.arange(seen, seen + len(items))
        if found or noise.due:
            shares, channels = list(shares_in(self.model, items)), []
            for own in noise.channels:
                rows = own.rows(share := shares[own.number])
                channels.append(own.after(rows, learning=noise.due is not None))
                if own.number in found:
                    found[own.number][share.where] = own.innovations(rows, positions[share.where])
            noise = noise._replace(channels=tuple(channels))
        feed = Feed(items, positions, list(found.values()))
        used = np.zeros(len(items), np.bool_)
        for part, share in zip(self.parts, self.shares(feed), strict=True):
            used[share.where] |= present(part.model, share.items)
        return noise, feed if used.all() else feed.at(np.flatnonzero(used))

    def shares(self, feed: Feed) -> list[Share]:
        shares = list(shares_in(self.model, feed.items))
        for own, rows in zip(self.filtered, feed.innovations, strict=True):
            shares[own.number] = own.share(rows)
        return shares

    def forms(self, feed: Feed) -> list[tuple[Part, Form, Share]]:
        """Those of the parts, and then of the marginals. There are none unless all have one."""
        pairs, found = list(zip(self.parts, shares := self.shares(feed), strict=True)), []
        for j, k, part in self.marginals:
            rows = real_rows(shares[j].items, width_of(self.parts[j].model) or 1)
            pairs.append((part, shares[j]._replace(items=rows[:, [k]])))
        for part, share in pairs:
            try:
                if (form := float_form(part.model, share.items)) is None or not form.resumable:
                    return []
            except ItemError as error:
                raise share.placed(error) from None
            found.append((part, form, share))
        return found
