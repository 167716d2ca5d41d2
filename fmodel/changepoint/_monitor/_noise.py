"""What a monitor knows of the noise in a model's columns of real numbers, and how it learns more.

Each such column has a filter. It is fitted to the quiet data, and again whenever the items so far
have doubled, until there are enough. The fit takes no notice of alarms, nor of how batches are cut.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from fmodel._engine import UNFIT, Stack, joined, stack
from fmodel.changepoint._monitor._filter import MEMORY, Filter, fitted_filter, without_glitches
from fmodel.changepoint._monitor._parts import Fit, Part, parts_in, shares_in
from fmodel.core import (
    Batch,
    Bools,
    CapabilityError,
    Floats,
    ItemError,
    Share,
    calibrate,
    describe,
    lprs_of,
    means_of,
    present,
    width_of,
)
from fmodel.core._batches import Items, Prepared, real_rows, reals

_FIRST, _ENOUGH = 32, 2048
"""Items at the first fit, and at the last, which knows the spread to within 2%."""
AMPLE = 256
"""So many quiet items settle a filter that does anything but scale. In the stream, the wander or
the bursts that they show to be normal could be taken for shifts."""


class Channel(NamedTuple):
    """A part of the model whose items are real numbers."""

    number: int
    model: Any
    """The part, as it sees the innovations."""
    filters: tuple[Filter, ...]
    """One for each column."""
    recent: tuple[float, ...] = ()
    """The stream's latest rows, end to end."""
    history: tuple[float, ...] | None = ()
    """All the rows so far, until the filters are settled."""

    def rows(self, shares: Sequence[Share]) -> Floats:
        """Its own share of a batch."""
        share, width = shares[self.number], width_of(self.model)
        try:
            return real_rows(share.items, width) if width else reals(share.items)[:, None]
        except ItemError as error:
            raise share.placed(error) from None

    def share(self, rows: Floats) -> Share:
        """The rows that have no NaN, as the part reads them."""
        where = np.flatnonzero(~np.isnan(rows[:, 0])) if np.isnan(rows).any() else None
        known = rows if where is None else rows[where]
        return Share(known if width_of(self.model) else known[:, 0], where)

    def innovations(self, rows: Floats) -> Floats:
        """A row is NaN if any filter has too few values to predict it."""
        values = np.append(self.recent, rows).reshape(-1, len(self.filters))
        pairs = zip(self.filters, values.T, strict=True)
        found = np.array([f.innovations(x) for f, x in pairs]).T[len(values) - len(rows) :]
        found[:MEMORY][np.isnan(found[:MEMORY]).any(axis=1)] = np.nan
        return found

    @property
    def past(self) -> Floats:
        """The history, as rows."""
        return np.reshape(self.history or (), (-1, len(self.filters)))

    def after(self, rows: Floats) -> Self:
        """The channel when these rows have passed."""
        recent = (*self.recent, *rows[-MEMORY:].ravel().tolist())[-MEMORY * len(self.filters) :]
        history = None if self.history is None else (*self.history, *rows.ravel().tolist())
        return self._replace(recent=recent, history=history)

    def are_apart(self, item: object, s: object, size: int) -> bool:
        """Whether noise cannot have led from one item to so many, given unfiltered statistics."""
        with suppress(*UNFIT, CapabilityError):
            a, b = means_of(self.model, [self.model.mle(item), self.model.mle(s)])
            return bool(np.any(np.abs(a - b) > [f.reach(1 + f.lag + size) for f in self.filters]))
        return False

    def fitted(self, rows: Floats, in_stream: bool, has_quiet: bool) -> Self:
        """Without quiet data, a known sd stands unless long sums vary more than it allows."""
        model, n = self.model, len(rows)
        filters, spreads = zip(*(fitted_filter(x, in_stream) for x in rows.T), strict=True)
        if model.dof == 1 and spreads[0]:
            own, error = filters[0], 1 / math.sqrt(2 * n)
            gain = self._gain(own.mean, spreads[0])
            of_sums = gain * max(1 - sum(own.weights), 1 / math.sqrt(n))
            stands = not (has_quiet or own.shrinkage) and of_sums > 1 - 3 * error
            filters = (Filter() if stands else replace(own, gain=gain / (1 + error / 2)),)
        items = self.share(rows).items
        if not math.isfinite(Part(model, model.dof).fit(model.ss(items), n).cost):
            model = calibrate(model, items)  # else a constant column would hide the others
        return self._replace(model=model, filters=filters)

    def _gain(self, mean: float, spread: float) -> float:
        """The sd that the curvature of the model's ``lpr`` implies, over this spread."""
        xs = mean + spread * np.array([-1.0, 0, 1])
        low, middle, high = lprs_of(self.model, self.model.mle(self.model.ss(xs[::2])), xs)
        return 1 / math.sqrt(drop) if 0 < (drop := 2 * middle - low - high) < math.inf else 1.0


@dataclass(frozen=True)
class Noise:
    channels: tuple[Channel, ...] = ()
    due: int | None = None
    """The position in the stream at which the filters are next fitted."""
    quiet: int = 0
    """The number of quiet items."""

    def watched(self, model: Any) -> Any:
        """The model of the innovations, or the model itself if the filters change nothing."""
        parts = list(parts_in(model))
        changes = any(
            own.model != parts[own.number].model or any(f.lag or f.gain != 1 for f in own.filters)
            for own in self.channels
        )
        return Filtered(model, self.channels) if changes else model

    def read(self, watched: Any, items: Items[Any]) -> tuple[Self, Items[Any]]:
        """The noise when these items have passed, and the items as the watched model reads them."""
        if not ((is_filtered := isinstance(watched, Filtered)) or self.due):
            return self, items
        shares = list(shares_in(watched.model if is_filtered else watched, items))
        pairs = [(own, own.rows(shares)) for own in self.channels]
        if is_filtered:
            found = [np.full((len(items), len(own.filters)), np.nan) for own in self.channels]
            for innovations, (own, rows) in zip(found, pairs, strict=True):
                innovations[shares[own.number].where] = own.innovations(rows)
            items = Prepared(items, Filtered, found, range(len(items)))
        return replace(self, channels=tuple(own.after(rows) for own, rows in pairs)), items

    def refitted(self, model: Any, seen: int) -> Self:
        """The noise with new filters."""
        channels, size, parts = [], self.quiet + seen, list(parts_in(model))
        for own in self.channels:
            if len(rows := own.past) >= _FIRST:
                own = own._replace(model=parts[own.number].model)
                own = own.fitted(rows, seen > 0, self.quiet > 0)
            settled = not seen and size >= AMPLE and any(f.lag for f in own.filters)
            channels.append(own._replace(history=None) if settled or size >= _ENOUGH else own)
        due = seen + size if any(own.history is not None for own in channels) else None
        return replace(self, channels=tuple(channels), due=due)

    def replayed(self, refitted: Self) -> Iterator[tuple[int, Any]]:
        """Each refitted part, with the new innovations of its items so far, glitches aside."""
        for old, new in zip(self.channels, refitted.channels, strict=True):
            if len(rows := old.past) >= _FIRST:
                usual = np.array([without_glitches(column)[1] for column in rows.T]).T
                yield new.number, new.share(new._replace(recent=()).innovations(usual)).items


def unknown_noise(model: Any) -> Noise:
    """That of a stream of which nothing has been seen."""
    widths = ((j, part.model, _real_width(part.model)) for j, part in enumerate(parts_in(model)))
    channels = tuple(Channel(j, own, (Filter(),) * width) for j, own, width in widths if width)
    return Noise(channels, _FIRST if channels else None)


def _real_width(model: Any) -> int:
    """The number of a part's columns, if each can be any real number and has a model of its own."""
    if (said := describe(model)).support != "reals":
        return 0
    if width := width_of(model):
        return width if said.marginal else 0
    with suppress(*UNFIT):
        both_signs = np.array([-900.0, -20, -1, 0, 3, 30, 700])
        return int(np.isfinite(lprs_of(model, model.mle(model.ss(both_signs)), both_signs)).all())
    return 0


@dataclass(frozen=True, eq=False)
class Filtered:
    """A model of the innovations. Its statistic is that of the items, and one for each channel.

    It reads the batches that ``Noise.read`` makes, and the empty one.
    """

    model: Any
    channels: tuple[Channel, ...]
    join_theta = tuple

    @cached_property
    def parts(self) -> list[Part]:
        parts = list(parts_in(self.model, (itemgetter(0),)))
        for k, own in enumerate(self.channels, 1):
            parts[own.number] = Part(own.model, own.model.dof, (itemgetter(k),))
        return parts

    def ss(self, xs: Batch[Any]) -> tuple[Any, ...]:
        statistics = (own.model.ss(share.items) for own, share in self._innovations(xs))
        return self.model.ss(xs.items if isinstance(xs, Prepared) else xs), *statistics

    def latest_ss(self, raw: object, fits: Sequence[Fit], replayed: Mapping[int, Any]) -> Any:
        """The statistic of a regime that had these fits, when some parts have new innovations."""
        statistics = [raw]
        for own in self.channels:
            fit, xs = fits[own.number], replayed.get(own.number)
            statistics.append(fit.s if xs is None else own.model.ss(xs[::-1][: int(fit.size)]))
        return tuple(statistics)

    def merge_ss(self, a: Sequence[Any], b: Sequence[Any]) -> tuple[Any, ...]:
        models = self.model, *(own.model for own in self.channels)
        return tuple(model.merge_ss(x, y) for model, x, y in zip(models, a, b, strict=True))

    def split_ss(self, s: object) -> list[Any]:
        return [part.pick(s) for part in self.parts]

    def shares(self, xs: Batch[Any]) -> list[Share]:
        shares = list(shares_in(self.model, xs.items if isinstance(xs, Prepared) else xs))
        for own, share in self._innovations(xs):
            shares[own.number] = share
        return shares

    def present(self, xs: Batch[Any]) -> Bools:
        seen = np.zeros(len(xs), np.bool_)
        for part, share in zip(self.parts, self.shares(xs), strict=True):
            seen[share.where] |= present(part.model, share.items)
        return seen

    def stack(self, xs: Batch[Any]) -> Stack[Any, Any]:
        pairs = zip(self.parts, self.shares(xs), strict=True)
        model: Any = self
        return joined(
            model, [(stack(own.items, p.model), own) for p, own in pairs], xs, lambda *_: None
        )

    def _innovations(self, xs: Batch[Any]) -> Iterator[tuple[Channel, Share]]:
        for k, own in enumerate(self.channels):
            none = np.empty((0, len(own.filters)))
            yield own, own.share(xs.reading[k][xs.where] if isinstance(xs, Prepared) else none)
