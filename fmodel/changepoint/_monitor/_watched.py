"""What is watched: the model's parts, each on its own items or else on their innovations.

If no filter changes anything, the statistic is the model's own. Otherwise it is a tuple of that,
which gives an alarm its thetas, and the statistic of each filtered part's innovations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import call, itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from fmodel._engine import FloatForm, float_form
from fmodel.changepoint._monitor._noise import Channel, Noise
from fmodel.changepoint._monitor._parts import Model, Part, parts_in, shares_in
from fmodel.core import Floats, Ints, Share, describe, present, width_of
from fmodel.core._batches import Items, real_rows, take

Form = FloatForm[object, object]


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
            shares, channels = shares_in(self.model, items), []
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
        shares = shares_in(self.model, feed.items)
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
            if not ((form := share.read_by(partial(float_form, part.model))) and form.resumable):
                return []
            found.append((part, form, share))
        return found
