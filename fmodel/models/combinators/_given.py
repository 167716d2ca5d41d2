"""A model for each label: ``lpr(theta, (label, x)) = family.lpr(theta[label], x)``."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Generic, Self, final

from fmodel._engine import Prepared, SmallSample, prepared, small_sample_of
from fmodel.core import (
    Batch,
    Bools,
    DataError,
    Family,
    Floats,
    ItemError,
    S,
    Theta,
    X,
    calibrate,
    show,
)
from fmodel.core._batches import Items, as_items, as_rows, each, gaps, is_row
from fmodel.core._display import named_parameters
from fmodel.core._support import FrozenMap
from fmodel.models.combinators._combinator import Combinator, Part
from fmodel.models.combinators._product import AnyRow, columns_for
from fmodel.models.combinators._shares import Share, share_of
from fmodel.models.combinators._wrapper import missing_for
from fmodel.models.families import Label, distinct_labels, label_numbers, require_family, width_of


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
    def _families(self) -> tuple[Part, ...]:
        return self._parts

    @property
    def _reader(self) -> object:
        return self.labels

    @cached_property
    def _numbers(self) -> dict[Label, int]:
        return {label: i for i, label in enumerate(self.labels)}

    @property
    def _small_sample(self) -> SmallSample:
        """Each label has only its share of the items."""
        bartlett, saturated = small_sample_of(self._parts[0])
        return SmallSample(bartlett * len(self.labels), saturated * len(self.labels))

    def _with_families(self, parts: Sequence[Part]) -> Self:
        return replace(self, _parts=tuple(parts))

    def _labelled(self, items: Items[AnyRow]) -> tuple[Share, Share]:
        """The labels, and the family's items. A row may also be a label and a nested row."""
        first: Any = next(each(items[:1]), ())
        nested = self.width > 2 and is_row(first) and len(first) == 2
        table = as_rows(items, 2 if nested else self.width)
        reader = None if nested else self._parts[0]
        return columns_for(None, table, slice(1)), columns_for(reader, table, slice(1, None))

    def _share_out(self, items: Items[AnyRow]) -> Sequence[Share]:
        labels, rest = self._labelled(items)
        try:
            numbers = label_numbers(self._numbers, labels.items, "labels")
        except ItemError as error:
            raise labels.placed(error) from None
        own = prepared(self._parts[0], rest.items)
        return [share_of(own, numbers == j, rest.column) for j in range(len(self.labels))]

    def _missing(self, xs: Batch[AnyRow]) -> Bools:
        labels, rest = self._labelled(as_items(xs))
        return gaps(labels.items) | missing_for(self._parts[0], rest.items)

    def _split(self, whole: object) -> Sequence[Any]:
        if not isinstance(whole, Mapping) or whole.keys() != self._numbers.keys():
            raise DataError(f"{self} needs a mapping from each of its labels, not {show(whole)}")
        return [whole[label] for label in self.labels]

    def _joined(self, entries: Sequence[object]) -> Any:
        return FrozenMap(zip(self.labels, entries, strict=True))

    def _part_mle(self, j: int, statistics: Sequence[Any]) -> object:
        """Any theta is as likely as another for a label with no items; it gets that of them all."""
        part, s = self._parts[j], statistics[j]
        if s == part.ss([]):
            s = reduce(part.merge_ss, statistics) if self._overall is None else self._overall
        return part.mle(s)

    def _calibrated_on(self, xs: Batch[AnyRow], weights: Floats | None) -> Self:
        """The labels share one calibration, since some may have few items or none."""
        items = self._prepared(xs)
        if self._overall is not None or not len(items):
            return self
        self.ss(items)  # so that a bad item is named by its place
        pooled = self._pooled(items)
        family = calibrate(self._parts[0], pooled, weights)
        overall = family.ss(pooled) if weights is None else family.weighted_ss(pooled, weights)
        return replace(self, _parts=(family,) * len(self.labels), _overall=overall)

    def _parts_on(self, xs: Batch[AnyRow]) -> None:
        """A part sees only some of the items."""

    def _pooled(self, items: Items[AnyRow]) -> Items[Any]:
        """The family's items, whatever their labels, with any reading that they carry."""
        first = self._shares(items)[0].items
        if isinstance(items, Prepared) and isinstance(first, Prepared):
            return replace(first, chosen=items.chosen)
        return self._labelled(items.items if isinstance(items, Prepared) else items)[1].items

    def _named(
        self, theta: Mapping[Label, Theta], columns: Sequence[str]
    ) -> Iterator[tuple[str, object]]:
        for part, label, own in self._zip(self.labels, self._split(theta)):
            for name, value in named_parameters(part, own, columns[1:]):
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
