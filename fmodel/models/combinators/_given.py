"""A model for each label: ``lpr(theta, (label, x)) = family.lpr(theta[label], x)``."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, Generic, Self, cast, final

import numpy as np

from fmodel._engine import Stack
from fmodel.core import (
    AddSs,
    Batch,
    Bools,
    DataError,
    Description,
    Family,
    Floats,
    Part,
    S,
    Share,
    SmallSample,
    Theta,
    X,
    bound_to,
    calibrate,
    describe,
    prepared,
    remembering,
    show,
    small_sample_of,
    width_of,
)
from fmodel.core._batches import Items, Prepared, as_items, as_rows, each, gaps, is_row, take
from fmodel.core._support import FrozenMap
from fmodel.models.combinators._combinator import Combinator
from fmodel.models.combinators._product import AnyRow, columns_for
from fmodel.models.families import Label, distinct_labels, label_numbers, require_family


@final
@dataclass(frozen=True)
class Given(Combinator[AnyRow, Mapping[Label, Theta], Mapping[Label, S]], Generic[Label, Theta, S]):
    """What ``given`` returns. Its theta and its statistic map each label to the family's own."""

    labels: tuple[Label, ...]
    _parts: tuple[Part, ...]
    _overall: S | None = field(default=None, kw_only=True)
    """The family's statistic of the calibration data, whatever the label."""

    def __repr__(self) -> str:
        return f"given({show(self.labels)}, {self._parts[0]!r})"

    @property
    def width(self) -> int:
        return 1 + (width_of(self._parts[0]) or 1)

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._parts

    @property
    def _reader(self) -> object:
        return self.labels

    @cached_property
    def _numbers(self) -> dict[Label, int]:
        return {label: i for i, label in enumerate(self.labels)}

    @property
    def description(self) -> Description[Mapping[Label, Theta]]:
        bartlett, saturated = small_sample_of(self._parts[0])
        shared_out = SmallSample(bartlett * len(self.labels), saturated * len(self.labels))
        return Description(
            parameters=self._parameters,
            with_numbers=self._with_numbers,
            gaps=self._gaps,
            small_sample=shared_out,
        )

    def with_parts(self, parts: Sequence[Part], /) -> Self:
        return replace(self, _parts=tuple(parts))

    def _labelled(self, items: Items[AnyRow]) -> tuple[Share, Share]:
        """The labels, and the family's items. A row may also be a label and a nested row."""
        first: Any = next(each(items[:1]), ())
        nested = self.width > 2 and is_row(first) and len(first) == 2
        table = as_rows(items, 2 if nested else self.width)
        reader = None if nested else self._parts[0]
        return columns_for(None, table, slice(1)), columns_for(reader, table, slice(1, None))

    def _groups(self, xs: Items[AnyRow]) -> dict[int, Share]:
        """The share of each label that occurs, by its number."""
        if isinstance(xs, Prepared):
            return dict(enumerate(self.shares(xs)))
        labels, rest = self._labelled(xs)
        numbers = labels.read_by(lambda cells: label_numbers(self._numbers, cells, "labels"))
        own = prepared(self._parts[0], rest.items)
        codes = numbers.astype(np.min_scalar_type(len(self.labels)))
        order = codes.argsort(kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else ()
        return {int(codes[g[0]]): Share(take(own, g), g, rest.column) for g in groups}

    def share_out(self, items: Batch[AnyRow], /) -> Sequence[Share]:
        groups, none = self._groups(as_items(items)), np.empty(0, np.int64)
        some = next(iter(groups.values()), Share(prepared(self._parts[0], [])))
        nothing = Share(as_items(some.items)[:0], none, some.column)
        return [groups.get(j, nothing) for j in range(len(self.labels))]

    def add_ss(self, s: Mapping[Label, S], xs: Batch[AnyRow], /) -> Mapping[Label, S]:
        """The statistic with these items as well. Only the labels that occur cost any time."""
        return self._stepped(s, xs, lambda part: part.add_ss)

    def remove_ss(self, s: Mapping[Label, S], xs: Batch[AnyRow], /) -> Mapping[Label, S]:
        """The statistic without these items, which must have been added."""
        return self._stepped(s, xs, lambda part: part.remove_ss)

    def _stepped(
        self, s: Mapping[Label, S], xs: Batch[AnyRow], step: Callable[[Part], AddSs[Any, S]]
    ) -> Mapping[Label, S]:
        items, names = bound_to(s, xs, self)
        groups, changes = self._groups(as_items(items)), {}
        known = isinstance(s, FrozenMap) and all(self.labels[j] in s for j in (0, *groups))
        whole = s if known and len(s) == len(self.labels) else self.join_ss(self.split_ss(s))
        for j, share in groups.items():
            label = self.labels[j]
            changes[label] = share.read_by(partial(step(self._parts[j]), whole[label]))
        return remembering(cast("FrozenMap[Label, S]", whole).updated(changes), names)

    def _gaps(self, xs: Batch[AnyRow]) -> Bools:
        labels, rest = self._labelled(as_items(xs))
        return gaps(labels.items) | describe(self._parts[0]).gaps(rest.items)

    def split_ss(self, whole: object, /) -> Sequence[Any]:
        if not isinstance(whole, Mapping) or whole.keys() != self._numbers.keys():
            raise DataError(f"{self} needs a mapping from each of its labels, not {show(whole)}")
        return [whole[label] for label in self.labels]

    def join_ss(self, entries: Sequence[object], /) -> Any:
        return FrozenMap(zip(self.labels, entries, strict=True))

    def mle(self, s: Mapping[Label, S], /) -> Mapping[Label, Theta]:
        """Any theta is as likely as another for a label with no items; it gets that of them all."""
        statistics, first = self.split_ss(s), self._parts[0]
        nothing, overall = first.ss([]), self._overall
        if overall is None and nothing in statistics:
            overall = reduce(first.merge_ss, statistics)
        thetas = [f.mle(overall if own == nothing else own) for f, own in self._zip(statistics)]
        return self.join_theta(thetas)

    def _fitted_to(self, xs: Batch[AnyRow], weights: Floats | None) -> Self:
        """The labels share one calibration, since some may have few items or none."""
        items = prepared(self, xs)
        if self._overall is not None or not len(items):
            return self
        self.ss(items)  # so that a bad item is named by its place
        pooled = self._pooled(items)
        family = calibrate(self._parts[0], pooled, weights)
        overall = family.ss(pooled) if weights is None else family.weighted_ss(pooled, weights)
        parts = [  # labels differ only if their priors were stated
            family if part is self._parts[0] else calibrate(part, pooled, weights)
            for part in self._parts
        ]
        return replace(self, _parts=tuple(parts), _overall=overall)

    def _mle_of_nothing(self, j: int, pooled: Callable[[], Stack[Any, Any]]) -> object:
        return pooled().thetas()[0] if self._overall is None else self._parts[j].mle(self._overall)

    def _pooled(self, items: Items[AnyRow]) -> Batch[Any]:
        """The family's items, whatever their labels, with any reading that they carry."""
        first = self.shares(items)[0].items
        if isinstance(items, Prepared) and isinstance(first, Prepared):
            return replace(first, chosen=items.chosen)
        return self._labelled(items.items if isinstance(items, Prepared) else items)[1].items

    def _parameters(
        self, theta: Mapping[Label, Theta], columns: Sequence[str]
    ) -> Iterator[tuple[str, object]]:
        for part, label, own in self._zip(self.labels, self.split_theta(theta)):
            for name, value in describe(part).parameters(own, columns[1:]):
                yield str(label) if name == "theta" else f"{label}.{name}", value


def given(labels: Iterable[Label], family: Family[X, Theta, S]) -> Given[Label, Theta, S]:
    """The family, with a theta of its own for each label. A row is a label, then the family's item.

    The label is given, so it has no probability of its own. On ``lagged(xs, 1)`` this is a Markov
    chain:

    >>> from fmodel import lagged
    >>> from fmodel.models import Categorical, missing
    >>> chain = missing(given("ab", Categorical("ab")))
    >>> chain.mle(chain.ss(lagged(list("aaabab"), 1)))
    {'a': {'a': 0.5, 'b': 0.5}, 'b': {'a': 1.0, 'b': 0.0}}
    """
    require_family(family, "given")
    distinct = distinct_labels(labels, "labels")
    return Given(distinct, (family,) * len(distinct))
