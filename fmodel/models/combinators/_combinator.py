"""The base of every combinator: independent parts, each of which sees its own share of a batch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np

from fmodel._engine import UNFIT, Stack, fit_prior, joined, stack, with_prior
from fmodel.core import (
    Batch,
    Bools,
    CapabilityError,
    DataError,
    Description,
    Family,
    Floats,
    ItemError,
    Iterative,
    Names,
    Part,
    Preparable,
    Real,
    S,
    Share,
    Theta,
    X,
    X_contra,
    bayesian,
    bound_to,
    calibrate,
    columns_in,
    columns_of,
    describe,
    prepared,
    present,
    remembering,
    require_aligned,
    require_same_columns,
    show,
    small_sample_of,
    starting_from,
)
from fmodel.core._batches import Items, Prepared, as_items, as_weights, reading_of, take
from fmodel.core._display import parameters
from fmodel.core._support import offers, optional, said_of_lacking

T = TypeVar("T")
Y = TypeVar("Y")

_LACKS = {"sample": "cannot generate data", "message_length": "has no message length"}


@dataclass(frozen=True)
class Combinator(ABC, Generic[X_contra, Theta, S]):
    """A ``Family`` made of others: ``lpr`` is the sum of each part's ``lpr`` of its share.

    A subclass gives ``parts``, ``with_parts`` and ``share_out``. Its theta and its statistic are
    tuples, unless it also says how they split and join. Everything else follows, and it has an
    optional capability only if all its parts do.
    """

    _calls_functions: ClassVar[bool] = False  # whether `share_out` calls a function of the user's

    @property
    @abstractmethod
    def parts(self) -> Sequence[Part]:
        """The models that it is made of."""

    @abstractmethod
    def with_parts(self, parts: Sequence[Part], /) -> Self:
        """The same combination of other parts, such as calibrated ones."""

    @abstractmethod
    def share_out(self, xs: Batch[X_contra], /) -> Sequence[Share]:
        """What each part sees of a batch, which is a list, a tuple, an array or ``Rows``."""

    def split_ss(self, s: S, /) -> Sequence[Any]:
        """The statistic of each part."""
        if not isinstance(s, tuple | list) or len(s) != len(self.parts):
            raise DataError(f"{self} needs a tuple with one entry for each part, not {show(s)}")
        return s

    def join_ss(self, statistics: Sequence[Any], /) -> S:
        """The inverse of ``split_ss``."""
        return cast(S, tuple(statistics))

    def split_theta(self, theta: Theta, /) -> Sequence[Any]:
        """The theta of each part. By default a theta has the shape of a statistic."""
        return self.split_ss(cast(S, theta))

    def join_theta(self, thetas: Sequence[Any], /) -> Theta:
        """The inverse of ``split_theta``."""
        return cast(Theta, self.join_ss(thetas))

    @property
    def spans(self) -> Sequence[slice]:
        """Each part's columns, if the parts only deal out the cells of a row. Else it is empty."""
        return ()

    @property
    def dof(self) -> int:
        """The number of free parameters."""
        return sum(part.dof for part in self.parts)

    @property
    def description(self) -> Description[Theta]:
        """What the parts say of their thetas. A subclass can ``replace`` fields to say more."""
        return Description(
            parameters=self._parameters,
            with_numbers=self._with_numbers,
            small_sample=max(map(small_sample_of, self.parts)),
        )

    def shares(self, xs: Batch[X_contra], /) -> Sequence[Share]:
        """``share_out`` of any batch. That of a ``prepared`` batch is already known."""
        if (known := reading_of(xs, self._reader)) is not None:
            return [_within(share, known) for share in known.reading]
        shares = self.share_out(items := xs.items if isinstance(xs, Prepared) else as_items(xs))
        for own in shares:
            if len(own.items) != len(items if own.positions is None else own.positions):
                raise DataError(
                    f"{type(self).__name__}.share_out gave a part {len(own.items):,} of "
                    f"{len(items):,} items; give the Share the position of each"
                )
        return shares

    def lpr(self, theta: Theta, x: X_contra, /) -> float:
        """The log-probability, or log-density, of one item."""
        return float(self.lprs(theta, [x])[0])

    def lprs(self, theta: Theta, xs: Batch[X_contra], /) -> Floats:
        """``lpr`` of every item. What one part rules out stays out, whatever another says."""
        items, thetas = as_items(xs), self.split_theta(theta)
        terms = self._map(lambda part, own, t: (own, part.lprs(t, own.items)), items, thetas)
        total = np.zeros(len(items))
        with np.errstate(invalid="ignore"):
            for share, lprs in terms:
                total[share.where] += lprs
        for share, lprs in terms if np.isnan(total).any() else ():
            total[share.where] = np.where(np.equal(lprs, -math.inf), lprs, total[share.where])
        return total

    def ll(self, s: S, theta: Theta, /) -> float:
        """The log-likelihood of the items that ``s`` summarises."""
        triples = self._zip(self.split_ss(s), self.split_theta(theta))
        lls: list[float] = [part.ll(own, t) for part, own, t in triples]
        return -math.inf if -math.inf in lls else sum(lls)

    def mle(self, s: S, /) -> Theta:
        """The theta of greatest likelihood."""
        statistics = self.split_ss(s)
        return self.join_theta([self._part_mle(j, statistics) for j in range(len(statistics))])

    def ss(self, xs: Batch[X_contra], /) -> S:
        """The statistic of a batch."""
        return self._summed(lambda part, own: part.ss(own.items), xs)

    def weighted_ss(self, xs: Batch[X_contra], weights: Batch[Real], /) -> S:
        """The statistic in which each item counts as often as its weight says."""
        require_aligned(xs=xs, weights=weights)
        values = as_weights(weights, len(items := as_items(xs)))
        return self._summed(lambda f, own: f.weighted_ss(own.items, values[own.where]), items)

    def add_ss(self, s: S, xs: Batch[X_contra], /) -> S:
        """The statistic with these items as well."""
        return self._summed(lambda f, own, t: f.add_ss(t, own.items), xs, s)

    def remove_ss(self, s: S, xs: Batch[X_contra], /) -> S:
        """The statistic without these items, which must have been added."""
        return self._summed(lambda f, own, t: f.remove_ss(t, own.items), xs, s)

    def merge_ss(self, a: S, b: S, /) -> S:
        """The statistic of the items of both."""
        names = require_same_columns(columns_in(a, self), columns_in(b, self))
        triples = self._zip(self.split_ss(a), self.split_ss(b))
        return remembering(self.join_ss([part.merge_ss(x, y) for part, x, y in triples]), names)

    def present(self, xs: Batch[X_contra], /) -> Bools:
        """False for each item that every part skips."""
        seen = np.zeros(len(items := as_items(xs)), np.bool_)
        for share, own in self._map(lambda part, own: (own, present(part, own.items)), items):
            seen[share.where] |= own
        return seen

    def calibrated(self, xs: Batch[X_contra], /) -> Self:
        """The model with each part calibrated on its own share of the data."""
        return self._fitted_to(xs, None)

    def calibrated_on(self, xs: Batch[X_contra], weights: Batch[Real], /) -> Self:
        """``calibrated``, where each item counts as often as its weight says."""
        require_aligned(xs=xs, weights=weights)
        items = as_items(xs)
        return self._fitted_to(items, as_weights(weights, len(items)))

    @optional
    def stack(self, xs: Batch[X_contra], /) -> Stack[Theta, S]:
        """The parts' stacks, side by side."""
        items = as_items(xs)
        parts = self._map(lambda part, own: (stack(own.items, part), own), items)
        return joined(self, parts, items, self._mle_of_nothing)

    @optional
    def prepared(self, xs: Batch[X_contra], /) -> Batch[X_contra]:
        """The batch with its shares, for which each of a user's functions has run once."""
        if reading_of(items := as_items(xs), self._reader) is not None:
            return items
        shares = self._map(lambda part, own: own._replace(items=prepared(part, own.items)), items)
        return Prepared(items, self._reader, shares, range(len(items)))

    @optional
    def message_length(self, s: S, /) -> float:
        """The nats that it takes to state each part's estimate, and then its data."""
        return math.fsum(part.message_length(own) for part, own in self._zip(self.split_ss(s)))

    @optional
    def scale_ss(self, s: S, factor: float, /) -> S:
        """The statistic in which every item's weight is multiplied by the factor."""
        return self.join_ss([f.scale_ss(own, factor) for f, own in self._zip(self.split_ss(s))])

    @optional
    def log_evidence(self, s: S, /) -> float:
        """The log of the marginal likelihood. The parts have independent priors."""
        return math.fsum(part.log_evidence(own) for part, own in self._zip(self.split_ss(s)))

    @optional
    def posterior_mean(self, s: S, /) -> Theta:
        """The posterior mean of each part."""
        return self.join_theta([f.posterior_mean(own) for f, own in self._zip(self.split_ss(s))])

    @optional
    def centred_on(self, s: S, /) -> Self:
        """The model with the prior of each part moved toward its own share of these items."""
        return self.with_parts([f.centred_on(own) for f, own in self._zip(self.split_ss(s))])

    def fit_prior(self, statistics: Sequence[S], /) -> Self:
        """The model with the prior of each part fitted to its own shares of these statistics."""
        pairs = self._zip(*map(self.split_ss, statistics))
        return self.with_parts([fit_prior(part, own) for part, *own in pairs])

    def with_prior(self, s: S, /) -> Self:
        """The model in which the prior of each part is its own share of these imaginary items."""
        return self.with_parts([with_prior(f, own) for f, own in self._zip(self.split_ss(s))])

    @optional
    def starting_from(self, theta: Theta, /) -> Self:
        """The same model, in which each part's fits start from its own theta."""
        return self.with_parts(list(map(starting_from, self.parts, self.split_theta(theta))))

    def _why_not(self, method: str) -> str | None:
        """Why the model lacks an optional method, if it does."""
        if method == "prepared":
            slow = self._calls_functions or any(isinstance(part, Preparable) for part in self.parts)
            return None if slow else "the model reads a plain batch as quickly"
        if method == "starting_from":
            searches = any(isinstance(part, Iterative) for part in self.parts)
            return None if searches else "no part is fitted by a search"
        for part in self.parts:
            if not offers(part, method):
                lack = f"{type(part).__name__} {_LACKS.get(method, f'has no {method}')}"
                return said_of_lacking(part, method) or f"the model's part {lack}"
        return None

    def _zip(self, *entries: Sequence[object]) -> Iterator[tuple[Any, ...]]:
        return zip(self.parts, *entries, strict=True)

    def _map(
        self, function: Callable[..., T], xs: Batch[X_contra], *entries: Sequence[object]
    ) -> list[T]:
        """``function(part, its share, its entries...)`` for each part."""
        results = []
        for part, share, *own in self._zip(self.shares(xs), *entries):
            try:
                results.append(function(part, share, *own))
            except ItemError as error:
                raise share.placed(error) from None
        return results

    def _summed(self, function: Callable[..., object], xs: Batch[X_contra], *earlier: S) -> S:
        """``_map`` to a statistic, which remembers the order of a table's columns."""
        s = earlier[0] if earlier else None
        items, names = (xs, ()) if self._columns else bound_to(s, xs, self)
        entries = self._map(function, items, *map(self.split_ss, earlier))
        return remembering(self.join_ss(entries), names)

    @cached_property
    def _columns(self) -> Names:
        return columns_of(self)

    @property
    def _reader(self) -> object:
        """What stays the same object when the model is calibrated, and fixes how it reads."""
        return type(self)

    def _fitted_to(self, xs: Batch[X_contra], weights: Floats | None) -> Self:
        def calibrated(part: Part, own: Share) -> Part:
            return calibrate(part, own.items, None if weights is None else weights[own.where])

        return self.with_parts(self._map(calibrated, xs))

    def _part_mle(self, j: int, statistics: Sequence[Any]) -> object:
        try:
            return self.parts[j].mle(statistics[j])
        except UNFIT:
            empty = [s == part.ss([]) for part, s in self._zip(statistics)]
            if empty[j] and not all(empty) and (theta := self._prior_theta(j)) is not None:
                return theta
            raise

    def _prior_theta(self, j: int) -> object:
        """Any theta is as likely as another for a part with no items, so it gets its prior's."""
        with suppress(CapabilityError):
            return bayesian(self.parts[j]).posterior_mean(self.parts[j].ss([]))
        return None

    def _mle_of_nothing(self, j: int, pooled: Callable[[], Stack[Any, Any]]) -> object:
        """The theta of a part that has no items in some entry of a stack."""
        theta = self._prior_theta(j) if len(self.parts) > 1 else None
        return self._part_mle(j, [part.ss([]) for part in self.parts]) if theta is None else theta

    def _gaps(self, xs: Batch[X_contra]) -> Bools:
        """Which items lack a value that some part reads, if every part sees every item."""
        absent: Bools = np.any(self._map(lambda f, own: describe(f).gaps(own.items), xs), axis=0)
        return absent

    def _parameters(self, theta: Theta, columns: Sequence[str]) -> Iterator[tuple[str, object]]:
        own = [
            dict(describe(part).parameters(t, ())) for part, t in self._zip(self.split_theta(theta))
        ]
        return parameters(self.join_theta([x["theta"] if list(x) == ["theta"] else x for x in own]))

    def _with_numbers(self, theta: Theta, numbers: Sequence[float]) -> Theta:
        thetas, done = [], 0
        for part, own in self._zip(self.split_theta(theta)):
            count = len((description := describe(part)).numbers(own))
            thetas.append(description.with_numbers(own, numbers[done : done + count]))
            done += count
        return self.join_theta(thetas)


@dataclass(frozen=True)
class Wrapper(Combinator[X_contra, Theta, S], Generic[X_contra, Y, Theta, S]):
    """A combinator of one part, whose theta and statistic it shares."""

    family: Family[Y, Theta, S]

    @property
    def parts(self) -> tuple[Part, ...]:
        return (self.family,)

    @property
    def description(self) -> Description[Theta]:
        return describe(self.family)

    def with_parts(self, parts: Sequence[Part], /) -> Self:
        return replace(self, family=parts[0])

    def split_ss(self, whole: object, /) -> Sequence[Any]:
        return (whole,)

    def join_ss(self, entries: Sequence[object], /) -> Any:
        return entries[0]


def share_of(items: Items[X], kept: Bools, column: str | None = None) -> Share:
    if kept.all():
        return Share(items, None, column)
    positions = np.flatnonzero(kept)
    return Share(take(items, positions), positions, column)


def _within(share: Share, some: Prepared[Any]) -> Share:
    """The share of some items of a prepared batch, from that of the whole."""
    items, where = as_items(share.items), some.where
    if share.positions is None:
        return share._replace(items=take(items, where))
    wanted = np.arange(where.start, where.stop, where.step) if isinstance(where, slice) else where
    places = share.positions.searchsorted(wanted)
    held = np.flatnonzero(share.positions.searchsorted(wanted, "right") > places)
    return Share(take(items, places[held]), held, share.column)
