"""What a monitor knows of the noise in a model's columns of real numbers, and how it learns more.

Each such column has a filter. It is fitted to the quiet data, and again whenever the items so far
have doubled, until there are enough. The fit takes no notice of alarms, nor of how batches are cut.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fmodel._engine import UNFIT
from fmodel.changepoint._monitor._filter import MEMORY, Filter, fitted_filter, without_glitches
from fmodel.changepoint._monitor._parts import Model, Part, parts_in
from fmodel.core import Floats, Ints, Share, calibrate, describe, lprs_of, small_sample_of, width_of
from fmodel.core._batches import real_rows, reals

_FIRST, _ENOUGH = 32, 2048
"""Items at the first fit, and at the last, which knows the spread to within 2%."""
AMPLE = 256
"""So many quiet items settle filters that do anything but scale. In the stream, the wander or the
bursts that they show to be normal could be taken for shifts."""
_APART = 1009  # places between the jitters of two columns, so that they are uncorrelated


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
        width = width_of(self.model)
        return share.read_by(lambda xs: real_rows(xs, width) if width else reals(xs)[:, None])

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
        innovations = self._replace(recent=()).innovations(usual, np.arange(len(usual)))
        return self.statistic(innovations[::-1][:size])

    def fitted(self, model: Model, in_stream: bool, has_quiet: bool) -> Self:
        """Without quiet data, a known sd stands unless long sums vary more than it allows."""
        rows = np.reshape(self.history, (-1, len(self.filters)))
        if (n := len(rows)) < _FIRST:
            return self
        fits_spread = small_sample_of(model).bartlett > 0
        filters, sds = zip(*(fitted_filter(x, in_stream, fits_spread) for x in rows.T), strict=True)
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
