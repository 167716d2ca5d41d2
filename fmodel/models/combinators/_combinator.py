"""What all combinators share: independent parts, each of which sees its own share of a batch.

    lpr(theta, x) = sum(part.lpr(its theta, its share of x) for part in parts)

A combinator says how to share out a batch, and how its theta and statistic hold those of its
parts. Everything else follows, and it has an optional capability only if all its parts do.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeAlias, TypeVar

import numpy as np

from fmodel._engine import (
    FloatForm,
    Parts,
    Prepared,
    SmallSample,
    float_form,
    prepared,
    reading_of,
    small_sample_of,
)
from fmodel.core import (
    Batch,
    Bools,
    Floats,
    ItemError,
    Real,
    S,
    Theta,
    X_contra,
    calibrate,
    present,
)
from fmodel.core._batches import Items, as_items, as_weights
from fmodel.core._support import AbsentMethodError, optional
from fmodel.models.combinators._shares import Share, recalled, remembered, total

T = TypeVar("T")
Part: TypeAlias = Any
"""A ``Family``. Python cannot map over a tuple of types, so the constructors restore them."""

_LACKS = {"sample": "cannot generate data", "message_length": "has no message length"}


@dataclass(frozen=True)
class Combinator(ABC, Generic[X_contra, Theta, S]):
    @property
    @abstractmethod
    def _families(self) -> tuple[Part, ...]:
        """The parts."""

    @abstractmethod
    def _with_families(self, parts: Sequence[Part]) -> Self: ...

    @abstractmethod
    def _share_out(self, items: Items[X_contra]) -> Sequence[Share]:
        """What each part sees of a batch."""

    @abstractmethod
    def _split(self, whole: object) -> Sequence[Any]:
        """The parts' entries in a theta or a statistic."""

    @abstractmethod
    def _joined(self, entries: Sequence[object]) -> Any:
        """The theta or the statistic that has these entries."""

    def _split_theta(self, theta: Theta) -> Sequence[Any]:
        return self._split(theta)

    def _joined_theta(self, entries: Sequence[object]) -> Theta:
        theta: Theta = self._joined(entries)
        return theta

    @property
    def _reader(self) -> object:
        """What stays the same object when the model is calibrated, and fixes how it reads."""
        return type(self)

    def _part_mle(self, j: int, statistics: Sequence[Any]) -> object:
        return self._families[j].mle(statistics[j])

    @property
    def dof(self) -> int:
        """The number of free parameters."""
        return sum(part.dof for part in self._families)

    @property
    def _small_sample(self) -> SmallSample:
        return max(map(small_sample_of, self._families))

    def lpr(self, theta: Theta, x: X_contra, /) -> float:
        """The log-probability, or log-density, of one item."""
        return float(self.lprs(theta, [x])[0])

    def lprs(self, theta: Theta, xs: Batch[X_contra], /) -> Floats:
        """``lpr`` of every item."""
        thetas = self._split_theta(theta)
        return total(self._map(lambda f, own, t: own.spread(f.lprs(t, own.items)), xs, thetas))

    def ll(self, s: S, theta: Theta, /) -> float:
        """The log-likelihood of the items that ``s`` summarises."""
        triples = self._zip(self._split(s), self._split_theta(theta))
        lls: list[float] = [part.ll(own, t) for part, own, t in triples]
        return -math.inf if -math.inf in lls else sum(lls)

    def mle(self, s: S, /) -> Theta:
        """The theta of greatest likelihood."""
        statistics = self._split(s)
        return self._joined_theta([self._part_mle(j, statistics) for j in range(len(statistics))])

    def ss(self, xs: Batch[X_contra], /) -> S:
        """The statistic of a batch."""
        return self._statistic(self._map(lambda part, own: part.ss(own.items), xs))

    def weighted_ss(self, xs: Batch[X_contra], weights: Batch[Real], /) -> S:
        """The statistic in which each item counts as often as its weight says."""
        items = as_items(xs)
        values = as_weights(weights, len(items))
        return self._statistic(
            self._map(lambda part, own: part.weighted_ss(own.items, own.of(values)), items)
        )

    def add_ss(self, s: S, xs: Batch[X_contra], /) -> S:
        """The statistic with these items as well."""
        return self._statistic(
            self._map(lambda f, own, t: f.add_ss(t, own.items), xs, self._split(s))
        )

    def remove_ss(self, s: S, xs: Batch[X_contra], /) -> S:
        """The statistic without these items, which must have been added."""
        return self._statistic(
            self._map(lambda f, own, t: f.remove_ss(t, own.items), xs, self._split(s))
        )

    def merge_ss(self, a: S, b: S, /) -> S:
        """The statistic of the items of both."""
        triples = self._zip(self._split(a), self._split(b))
        return self._statistic([part.merge_ss(x, y) for part, x, y in triples])

    def present(self, xs: Batch[X_contra], /) -> Bools:
        """False for each item that every part skips."""
        seen = self._map(lambda part, own: own.spread(present(part, own.items)), xs)
        return np.logical_or.reduce(seen, dtype=np.bool_)  # type: ignore[no-any-return]

    def calibrated(self, xs: Batch[X_contra], /) -> Self:
        """The model with each part calibrated on its own share of the data."""
        return self._calibrated_on(xs, None)

    def _calibrated_on(self, xs: Batch[X_contra], weights: Floats | None) -> Self:
        def calibrated(part: Part, own: Share) -> Part:
            return calibrate(part, own.items, None if weights is None else own.of(weights))

        return self._with_families(self._map(calibrated, xs))

    @optional
    def message_length(self, s: S, /) -> float:
        """The nats that it takes to state each part's estimate, and then its data."""
        return math.fsum(part.message_length(own) for part, own in self._zip(self._split(s)))

    @optional
    def scale_ss(self, s: S, factor: float, /) -> S:
        """The statistic in which every item's weight is multiplied by the factor."""
        return self._statistic([f.scale_ss(own, factor) for f, own in self._zip(self._split(s))])

    @optional
    def log_evidence(self, s: S, /) -> float:
        """The log of the marginal likelihood. The parts have independent priors."""
        return math.fsum(part.log_evidence(own) for part, own in self._zip(self._split(s)))

    @optional
    def posterior_mean(self, s: S, /) -> Theta:
        """The posterior mean of each part."""
        return self._joined_theta([f.posterior_mean(own) for f, own in self._zip(self._split(s))])

    @optional
    def centred_on(self, s: S, /) -> Self:
        """The model with the prior of each part moved toward its own share of these items."""
        return self._with_families([f.centred_on(own) for f, own in self._zip(self._split(s))])

    def _why_not(self, method: str) -> str | None:
        """Why the model lacks an optional method, if it does."""
        for part in self._families:
            try:
                getattr(part, method)
            except AbsentMethodError as error:  # the part has said why
                return str(error)
            except AttributeError:
                lack = _LACKS.get(method, f"has no {method}")
                return f"the model's part {type(part).__name__} {lack}"
        return None

    def _statistic(self, entries: Sequence[object]) -> S:
        s: S = self._joined(entries)
        return s

    def _zip(self, *entries: Sequence[object]) -> Iterator[tuple[Any, ...]]:
        return zip(self._families, *entries, strict=True)

    def _shares(self, xs: Batch[X_contra]) -> Sequence[Share]:
        if (known := reading_of(xs, self._reader)) is not None:
            return recalled(known)
        return self._share_out(xs.items if isinstance(xs, Prepared) else as_items(xs))

    def _map(
        self, function: Callable[..., T], xs: Batch[X_contra], *entries: Sequence[object]
    ) -> list[T]:
        """``function(part, its share, its entries...)`` for each part."""
        results = []
        for part, share, *own in self._zip(self._shares(xs), *entries):
            try:
                results.append(function(part, share, *own))
            except ItemError as error:
                raise share.placed(error) from None
        return results

    def _prepared(self, xs: Batch[X_contra]) -> Items[X_contra]:
        items = as_items(xs)
        if not self._holds_functions() or reading_of(items, self._reader) is not None:
            return items
        shares = self._map(lambda f, own: own._replace(items=prepared(f, own.items)), items)
        return Prepared(items, self._reader, remembered(shares), range(len(items)))

    def _holds_functions(self) -> bool:
        """Whether reading a batch calls a user's function."""
        return any(
            part._holds_functions() if isinstance(part, Combinator) else hasattr(part, "_prepared")
            for part in self._families
        )

    def _reads_names(self) -> bool:
        """Whether it finds columns by name, so that a row of a table must keep its names."""
        return any(getattr(part, "_reads_names", bool)() for part in self._families)

    def _parts_on(self, xs: Batch[X_contra]) -> Parts | None:
        batches = tuple(share.items for share in self._shares(xs))
        converters = self._split_theta, self._joined_theta, self._joined, self._with_families
        return Parts(self._families, batches, *converters)

    def _float_form(self, xs: Batch[X_contra]) -> FloatForm[Theta, S] | None:
        found = self._map(lambda part, own: (float_form(part, own.items), own), xs)
        pairs = [(form, own) for form, own in found if form is not None]
        if len(pairs) < len(found):
            return None
        cuts = np.cumsum([form.width for form, _ in pairs])[:-1].tolist()
        spans = list(map(slice, [0, *cuts], [*cuts, None]))

        def mle(state: Floats) -> Theta:
            thetas = [
                form.mle(state[span]) if state[span].any() else self._mle_of_nothing(j)
                for j, ((form, _), span) in enumerate(zip(pairs, spans, strict=True))
            ]
            return self._joined_theta(thetas)

        def lprs(theta: Theta) -> Floats:
            triples = zip(pairs, self._split_theta(theta), strict=True)
            return total([own.spread(form.lprs(t)) for (form, own), t in triples])

        def state(s: S) -> Floats:
            triples = zip(pairs, self._split(s), strict=True)
            return np.concatenate([form.state(t) for (form, _), t in triples])

        return FloatForm(
            tuple(own.spread_block(block) for form, own in pairs for block in form.blocks),
            mle,
            lprs,
            state,
            lambda: total([own.spread(form.log_bases()) for form, own in pairs]),
        )

    def _mle_of_nothing(self, j: int) -> object:
        return self._part_mle(j, [part.ss([]) for part in self._families])
