"""A stack: a vector of statistics, on which a learner works at the speed of arrays.

Its law is that of the statistics that it stands for::

    stack(xs, model).running().costs()[i] == -ll(s, mle(s))  where  s = ss(xs[: i + 1])
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real as RealNumber
from typing import Any, Generic, Self, TypeVar, final, overload

import numpy as np
from numpy.typing import NDArray

from fmodel._engine._float_form import COST, FloatForm, rows_of
from fmodel._engine._layouts import UNFIT, Entries, Flat, Layout, boxed, side_by_side
from fmodel._engine._objective import kind_of_cost
from fmodel._engine._windows import counted_windows, faded, ragged_windows
from fmodel.core import (
    Batch,
    Criterion,
    DataError,
    Floats,
    Real,
    S,
    Share,
    Span,
    Theta,
    Time,
    horizon,
    require_aligned,
    require_same_columns,
    timed,
    timeline,
)
from fmodel.core._batches import as_weights, grouping, object_column, reals
from fmodel.core._display import named_parameters, with_parameters
from fmodel.core._support import whole_number

T = TypeVar("T")
U = TypeVar("U")

_MOST_LOG_SCALE = 150.0  # between two sets of units, each of which can still hold the other's data


@final
@dataclass(frozen=True, eq=False, repr=False)
class Stack(Generic[Theta, S]):
    """A vector of statistics, made by ``stack``. Every operation gives a new one.

    Entries are only ever merged, never subtracted, so a wild value harms just those that hold it.
    """

    _layout: Layout[Theta, S]
    _made: Entries | None = None
    """None while the entries are the items of a float form, which learners read as they are."""
    _model: Any = field(default=None, kw_only=True)
    _names: tuple[str, ...] = field(default=(), kw_only=True)
    _rows: object = field(default=None, kw_only=True)
    """The data, if it has a pandas index, while there is an entry for each of its rows in order."""

    def __len__(self) -> int:
        return self._entries.shape[1] if self._form is None else len(self._form)

    def __repr__(self) -> str:
        of = "" if self._model is None else f" of {self._model!r}"
        return f"<a stack of {len(self):,} statistics{of}>"

    def __getitem__(self, where: slice | Sequence[int] | NDArray[np.integer | np.bool_], /) -> Self:
        """Some of the entries, by a slice, their positions or a mask."""
        require_aligned(data=self._rows, mask=where)
        chosen: Any = where if isinstance(where, slice) else np.asarray(where)
        if not isinstance(chosen, slice):
            if chosen.ndim != 1:
                raise TypeError(
                    f"a stack takes a slice or an array, such as [i : i + 1], not {where}"
                )
            chosen = chosen if len(chosen) else slice(0)
        if self._form is None:
            return replace(self, _made=self._entries[:, chosen], _rows=None)
        assert isinstance(self._layout, Flat)
        some = Flat(rows_of(self._form, chosen), cut_from=max(len(self), self._layout.cut_from))
        return replace(self, _layout=some, _rows=None)

    def __add__(self, other: Self, /) -> Self:
        """The merge of each entry with the other's, which may be of other data."""
        if not isinstance(other, Stack):
            return NotImplemented
        self._require_length(len(other), "entries in the other stack")
        require_aligned(left=self._rows, right=other._rows)
        require_same_columns(self._names, other._names)
        a, b = self._layout, other._layout
        if self._model != other._model or _shape(a) != _shape(b):
            raise DataError(
                f"{self} and {other} are of different models, so they cannot be merged; "
                "if you calibrate, do it once and use that model for both"
            )
        if not (isinstance(a, Flat) and isinstance(b, Flat)):
            return self._holding(a.merged(self._entries, other._entries))
        has_ledger = len(self._entries) > a.form.width or len(other._entries) > b.form.width
        layout = Flat(_suiting_both(a.form, b.form), has_ledger)
        mine, theirs = layout.adopted(a, self._entries), layout.adopted(b, other._entries)
        return replace(self, _layout=layout, _made=layout.merged(mine, theirs, steadily=True))

    def running(self) -> Self:
        """Entry ``i`` holds the entries from 0 to ``i``.

        >>> from fmodel import stack
        >>> from fmodel.models import Poisson
        >>> list(stack([1, 2, 6], Poisson()).running().thetas())
        [1.0, 1.5, 3.0]
        """
        return self._holding(self._layout.scanned(self._entries)) if len(self) else self

    def windows(self, window: int | Span, *, times: Batch[Time] | None = None) -> Self:
        """Each full window of consecutive entries, as in ``rolling``.

        With ``times`` each entry ends a window, of those so far whose times are in
        ``(t - window, t]``.

        >>> from fmodel import stack
        >>> from fmodel.models import Gaussian
        >>> stack([1, 1e150, 1, 3], Gaussian()).windows(2).thetas()[-1]
        GaussianTheta(mean=2.0, sd=1.0)
        """
        require_aligned(data=self._rows, times=times)
        if times is None:
            timed((), iter(()), None, "window", window)  # it says if a span needs times
            size = whole_number("window", window)
            return self._holding(counted_windows(self._layout, self._entries, size))
        ticks, span = timeline(times, len(self), "window", window)
        firsts = ticks.searchsorted(horizon(ticks, span), "right").clip(max=np.arange(len(self)))
        return self._holding(ragged_windows(self._layout, self._entries, firsts))

    def faded(self, half_life: Span, *, times: Batch[Time] | None = None) -> Self:
        """Entry ``i`` holds those up to it, with weights that halve every ``half_life``.

        These are the steps of ``fading``. Age is counted in entries, or with ``times`` in time.

        >>> from fmodel import stack
        >>> from fmodel.models import Poisson
        >>> list(stack([6, 3], Poisson()).faded(1).thetas())
        [6.0, 4.0]
        """
        require_aligned(data=self._rows, times=times)
        if times is None:
            steps, span = np.ones(len(self)), timed((), iter(()), None, "half_life", half_life)[1]
        else:
            ticks, span = timeline(times, len(self), "half_life", half_life)
            steps = np.diff(ticks, prepend=ticks[:1]).astype(np.float64)
        return self._holding(faded(self._layout, self._entries, np.exp2(-steps / span)))

    def grouped(self, keys: Batch[object]) -> Self:
        """One entry for each distinct key, in sorted order. There is a key for each entry.

        >>> from fmodel import stack
        >>> from fmodel.models import Poisson
        >>> list(stack([1, 7, 3], Poisson()).grouped(["b", "a", "b"]).thetas())
        [7.0, 2.0]
        """
        require_aligned(data=self._rows, keys=keys)
        size, codes = grouping(keys)
        self._require_length(len(codes), "keys")
        return replace(self, _made=self._layout.grouped(self._made, codes, size), _rows=None)

    def weighted(self, weights: Batch[Real], /) -> Self:
        """Each entry as often as its weight says. A fraction needs a model that can fade.

        >>> from fmodel import stack
        >>> from fmodel.models import Poisson
        >>> stack([1, 5], Poisson()).weighted([3, 1]).running().thetas()[-1]
        2.0
        """
        require_aligned(data=self._rows, weights=weights)
        return self._holding(self._layout.scaled(self._entries, as_weights(weights, len(self))))

    def costs(self, criterion: Criterion | None = None) -> Floats:
        """Each entry's ``-ll`` at its mle, or what it costs as a part under the criterion.

        An entry with no items costs 0. One with no spread costs ``-inf`` unless the model is
        calibrated, and one that the model cannot fit may be NaN.
        """
        what = COST if criterion is None else kind_of_cost(criterion)
        return self._layout.costs(self._entries, what)

    def cuts(self, criterion: Criterion | None = None) -> Floats:
        """The cost of cutting before each entry, and after the last: that of the two sides.

        So the first and the last are the cost of no cut. It is quicker than two ``running`` stacks,
        and holds only a few of their entries at a time.

        >>> from fmodel import stack
        >>> from fmodel.models import GaussianMean
        >>> int(stack([1, 2, 9, 8], GaussianMean(sd=1)).cuts().argmin())
        2
        """
        what = COST if criterion is None else kind_of_cost(criterion)
        if isinstance(self._layout, Flat) and self._made is None:
            return self._layout.cuts(what)
        heads, tails = (
            np.append(0.0, own.running().costs(criterion)) for own in (self, self[::-1])
        )
        return np.asarray(heads + tails[::-1])

    def thetas(self) -> Sequence[Theta]:
        """Each entry's mle, made when it is asked for. One that has none raises ``DataError``."""
        return _Lazy(self._theta, range(len(self)))

    def to_columns(self) -> dict[str, NDArray[Any]]:
        """The count ``n`` and each parameter of the mle, for a data frame. No estimate is NaN.

        >>> from fmodel import stack
        >>> from fmodel.models import Gaussian
        >>> stack([1, 3, 7], Gaussian()).windows(2).to_columns()
        {'n': array([2., 2.]), 'mean': array([2., 5.]), 'sd': array([1., 2.])}
        """
        estimates = self._layout.estimates(self._entries)
        named = self._gathered() if estimates is None else dict(self._named(estimates))
        columns = ((name, np.asarray(x)) for name, x in named.items())
        return with_parameters({"n": self._entries[0].astype(np.float64)}, columns)

    def map(self, f: Callable[[Theta], T], /) -> "Stack[T, S]":
        """The same entries, with ``f`` of each theta."""
        return self._of_same_rows(self._layout.mapped(f), self._made)

    def contramap(self, f: Callable[[T], S], /) -> "Stack[Theta, T]":
        """The same entries, for a model whose statistic ``f`` turns into this stack's."""
        layout: Layout[Theta, Any] = self._layout
        if isinstance(layout, Flat):
            state = layout.form.state
            form = replace(layout.form, state=lambda s: state(f(s)), source=None)
            layout = replace(layout, form=form)
        return self._of_same_rows(layout, self._made)

    def shifted(self, terms: Batch[Real], /) -> "Stack[Theta, S]":
        """With a term that is free of theta, such as a log-Jacobian, added to each ``ll``.

        An entry with no items takes none.
        """
        require_aligned(data=self._rows, terms=terms)
        extra, layout, form = reals(terms), self._layout, self._form
        self._require_length(len(extra), "terms")
        extra = np.where(self._entries[0] == 0 if form is None else form.skipped(), 0.0, extra)
        if form is not None:
            bases = (lambda: extra) if (old := form.bases) is None else lambda: old() + extra
            return self._of_same_rows(Flat(replace(form, bases=bases, lprs=None)))
        if isinstance(layout, Flat):
            entries, layout = np.vstack(layout.apart(self._entries)), Flat(layout.form, True)
        else:
            entries = self._entries.copy()
        entries[1] += extra
        return self._of_same_rows(layout, entries)

    def beside(self, other: "Stack[T, U]", /) -> "Stack[tuple[Theta, T], tuple[S, U]]":
        """The stack of two independent models, whose costs add up and whose thetas are pairs.

        >>> from fmodel import stack
        >>> from fmodel.models import Bernoulli, Poisson
        >>> pairs = stack([1, 5], Poisson()).beside(stack([0, 1], Bernoulli()))
        >>> pairs.running().thetas()[-1]
        (3.0, 0.5)
        """
        self._require_length(len(other), "entries in the other stack")
        require_aligned(left=self._rows, right=other._rows)
        return replace(self._paired(other), _rows=other._rows if self._rows is None else self._rows)

    def _paired(self, other: "Stack[T, U]") -> "Stack[tuple[Theta, T], tuple[S, U]]":
        a, b = self._layout, other._layout
        if not (isinstance(a, Flat) and isinstance(b, Flat)):
            (first, x), (second, y) = a.as_plain(self._entries), b.as_plain(other._entries)
            pairs = list(zip(x[2], y[2], strict=True))
            return Stack(first.beside(second), boxed(np.maximum(x[0], y[0]), x[1] + y[1], pairs))

        def mle(states: Sequence[Floats]) -> tuple[Theta, T]:
            return _estimate(a.form, states[0]), _estimate(b.form, states[1])

        items = self._made is None and other._made is None
        forms: list[FloatForm[Any, Any]] = [a.form, b.form]
        forms = forms if items else [rows_of(form, slice(0)) for form in forms]
        layout = Flat(side_by_side(forms, [Share(())] * 2, len(forms[0]), mle, tuple, tuple))
        if items:
            return Stack(layout)
        (x, left), (y, right) = a.apart(self._entries), b.apart(other._entries)
        return Stack(layout, np.vstack([np.maximum(x[0], y[0]), x[1] + y[1], left, right]))

    @property
    def _form(self) -> FloatForm[Theta, S] | None:
        """The float form, if the entries are its items."""
        return self._layout.form if isinstance(self._layout, Flat) and self._made is None else None

    @cached_property
    def _entries(self) -> Entries:
        if self._made is not None:
            return self._made
        assert isinstance(self._layout, Flat)
        return self._layout.items()

    def _holding(self, entries: Entries) -> Self:
        return replace(self, _made=entries)

    def _of_same_rows(self, layout: Layout[T, U], made: Entries | None = None) -> "Stack[T, U]":
        """A stack of another model, which still knows the data's index."""
        return Stack(layout, made, _rows=self._rows)

    def _require_length(self, count: int, things: str) -> None:
        if count != len(self):
            raise DataError(f"there are {count:,} {things} for the stack's {len(self):,} entries")

    def _theta(self, i: int) -> Theta:
        try:
            if self._entries[0, i] > 0:
                return self._layout.theta(self._entries[:, i])
            if self._model is None:
                raise DataError("there is no estimate from no data")
            theta: Theta = self._model.mle(self._model.ss([]))
        except UNFIT as error:
            error.add_note(f"raised in estimating the stack's entry {i}")
            raise
        return theta

    def _named(self, theta: object) -> Iterator[tuple[str, object]]:
        return named_parameters(self._model, theta, self._names)

    def _gathered(self) -> dict[str, NDArray[Any]]:
        """The columns of the parameters, from one theta at a time."""
        records: list[dict[str, object]] = [{} for _ in range(len(self))]
        for i in np.flatnonzero(self._entries[0]).tolist():
            with suppress(*UNFIT):
                records[i] = dict(self._named(self._theta(i)))
        names = dict.fromkeys(name for record in records for name in record)
        cells = {name: [record.get(name, np.nan) for record in records] for name in names}
        return {
            name: np.array(own)
            if all(isinstance(x, RealNumber) for x in own)
            else object_column(own)
            for name, own in cells.items()
        }


@dataclass(frozen=True)
class _Lazy(Sequence[T]):
    make: Callable[[int], T]
    places: range

    def __len__(self) -> int:
        return len(self.places)

    @overload
    def __getitem__(self, where: int, /) -> T: ...
    @overload
    def __getitem__(self, where: slice, /) -> Sequence[T]: ...
    def __getitem__(self, where: int | slice, /) -> T | Sequence[T]:
        if isinstance(where, slice):
            return _Lazy(self.make, self.places[where])
        return self.make(self.places[where])

    def __iter__(self) -> Iterator[T]:
        return map(self.make, self.places)

    def __repr__(self) -> str:
        return f"<{len(self):,} thetas>"


def _shape(layout: Layout[Theta, S]) -> object:
    """What two layouts of one model share, whatever their data."""
    return [block.shape for block in layout.form.blocks] if isinstance(layout, Flat) else None


def _suiting_both(a: FloatForm[Theta, S], b: FloatForm[Theta, S]) -> FloatForm[Theta, S]:
    """The form whose origin is nearer 0, or the wider one if the other's squares might overflow."""
    wider = sum(x.left_out - y.left_out for x, y in zip(a.blocks, b.blocks, strict=True))
    if abs(wider) > _MOST_LOG_SCALE:
        return a if wider > 0 else b
    return min(a, b, key=lambda form: sum(abs(x.units()[0]).max() for x in form.blocks if x.units))


def _estimate(form: FloatForm[Theta, S], state: Floats) -> Theta:
    if not state.any():
        raise DataError("a part of the model has no estimate, since it has no items")
    return form.mle(state)
