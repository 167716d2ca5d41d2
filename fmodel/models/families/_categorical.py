"""The categorical distribution of labels."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar, final

import numpy as np

from fmodel._engine import TALLY, Block, Code, FloatForm, Scorer, simplex_code, xlogy
from fmodel.core import (
    Batch,
    DataError,
    Description,
    Floats,
    ItemError,
    ParameterError,
    Rows,
    SmallSample,
    show,
)
from fmodel.core._batches import SKIP_GAPS, as_items, each, is_gap
from fmodel.core._support import FrozenMap, probability
from fmodel.models.families._prior import Prior
from fmodel.models.families._shares import SharesFamily
from fmodel.models.statistics import SURE_BITS, Statistic, product_sums

Label = TypeVar("Label", bound=Hashable)


@dataclass(frozen=True, eq=False, repr=False)
class Tally(Statistic, Generic[Label]):
    """The statistic of ``Categorical``: how often each category was seen.

    >>> Categorical(["a", "b"]).ss(["b", "b", "a"]).counts
    {'a': 1, 'b': 2}
    """

    categories: tuple[Label, ...] = ()

    @property
    def counts(self) -> Mapping[Label, float]:
        """The count, or total weight, of each category."""
        return FrozenMap((label, self._number(i)) for i, label in enumerate(self.categories, 1))

    def _shape(self) -> tuple[object, ...]:
        return Tally, len(self.numerators), self.categories

    def _well_formed(self) -> bool:
        return len(self.numerators) == 1 + len(distinct_labels(self.categories))

    def _possible(self) -> bool:
        n, rounding = self.numerators[0], self.numerators[0] >> SURE_BITS if self.weighted else 0
        return min(self.numerators) >= 0 and abs(2 * n - sum(self.numerators)) <= rounding

    def _of(self, rows: Floats, weights: Floats | None) -> Self:
        codes = rows[:, 0].astype(np.intp)
        sizes = np.bincount(codes, minlength=len(self.categories))
        if weights is None:
            return self._with((len(codes), *sizes.tolist()), 0, False)
        groups = np.split(weights[np.argsort(codes, kind="stable")], sizes.cumsum()[:-1])
        sums = [product_sums(group[:, None], ((0, 0), (0, 1)), None) for group in groups]
        scale = max(own for _, own in sums)
        counts = [total << scale - own for (_, total), own in sums]
        return self._with((sum(counts), *counts), scale, scale > 0)

    def __repr__(self) -> str:
        return f"Tally({self.counts})"


@final
@dataclass(frozen=True, init=False, repr=False)
class Categorical(SharesFamily[Label, Mapping[Label, float], Tally[Label]]):
    """Labels from a known set. Theta maps each label to its probability.

    >>> model = Categorical(["red", "green", "blue"])
    >>> model.mle(model.ss(["red", "blue", "red", "red"]))
    {'red': 0.75, 'green': 0.0, 'blue': 0.25}
    """

    categories: tuple[Label, ...]
    width: ClassVar[None] = None

    _has_units: ClassVar[bool] = False

    def __init__(
        self,
        categories: Iterable[Label],
        *,
        _code: Code | None = None,
        _prior: Prior[Tally[Label]] | None = None,
    ) -> None:
        labels = distinct_labels(categories)
        object.__setattr__(self, "categories", labels)
        object.__setattr__(self, "_code", _code or simplex_code(len(labels)))
        object.__setattr__(self, "_prior", _prior)

    @property
    def dof(self) -> int:
        return len(self.categories) - 1

    @property
    def description(self) -> Description[Mapping[Label, float]]:
        plain, k = Description[Mapping[Label, float]](), len(self.categories)
        return Description(
            "labels",
            labels=self.categories,
            log_predictives=self._log_predictives,
            with_numbers=lambda theta, ps: plain.with_numbers(
                theta, np.divide(ps, sum(ps)).tolist()
            ),
            bounds=lambda _: ([0.0] * k, [1.0] * k),
            standard_errors=self._standard_errors,
            small_sample=SmallSample(),
        )

    @cached_property
    def _empty(self) -> Tally[Label]:
        return Tally((0,) * (1 + len(self.categories)), categories=self.categories)

    @cached_property
    def _numbers(self) -> dict[Label, int]:
        return {label: i for i, label in enumerate(self.categories)}

    def _read(self, xs: Batch[Label]) -> Floats:
        """The number of each item's category."""
        return label_numbers(self._numbers, xs, "categories")

    def _probabilities(self, theta: Mapping[Label, float]) -> Floats:
        if not isinstance(theta, Mapping) or not theta.keys() <= self._numbers.keys():
            raise ParameterError(
                f"theta must map labels among {show(self.categories)} to probabilities, "
                f"not {show(theta)}"
            )
        ps = [probability("each entry of theta", theta.get(c, 0.0)) for c in self.categories]
        if abs(sum(ps) - 1) > 1e-6:
            raise ParameterError(f"theta's probabilities must sum to 1, not to {sum(ps)}")
        return np.array(ps)

    def _lprs(self, theta: Mapping[Label, float], values: Floats) -> Floats:
        """``ln(theta[x])``, where an item is the number of its category."""
        return xlogy(1, self._probabilities(theta))[values.astype(np.intp)]

    def ll(self, s: Tally[Label], theta: Mapping[Label, float], /) -> float:
        counts = self._own(s).counts.values()
        return math.fsum(map(xlogy, counts, self._probabilities(theta).tolist()))

    def mle(self, s: Tally[Label], /) -> Mapping[Label, float]:
        _, *counts = self._nonempty(s).numerators
        n = sum(counts)
        return self._theta(count / n for count in counts)

    def posterior_mean(self, s: Tally[Label], /) -> Mapping[Label, float]:
        return self._theta(self._posterior_shares(s).tolist())

    def _theta(self, shares: Iterable[float]) -> Mapping[Label, float]:
        return FrozenMap(zip(self.categories, shares, strict=True))

    def _log_predictives(self, statistics: Sequence[Tally[Label]]) -> Scorer:
        logs = np.log(list(map(self._posterior_shares, statistics)))
        return lambda xs: logs[:, self._read(xs).astype(np.intp)]

    def _counts(self, s: Tally[Label]) -> Floats:
        return s._floats()[1:]

    def sample(
        self, theta: Mapping[Label, float], size: int, rng: np.random.Generator, /
    ) -> list[Label]:
        ps = self._probabilities(theta)
        return [self.categories[i] for i in rng.choice(len(ps), size, p=ps / ps.sum())]

    def _smoothing(self) -> Tally[Label]:
        """One item, spread evenly over the categories."""
        k = len(self.categories)
        return self.scale_ss(self._empty._of_numbers([k, *[1] * k]), 1 / k)

    def _form_of(self, values: Floats) -> FloatForm[Mapping[Label, float], Tally[Label]]:
        def state(s: Tally[Label]) -> Floats:
            return self._own(s)._floats()

        width, prior = 1 + len(self.categories), self._block_prior(state)
        constants = [*self._constants, *self._weights]
        return FloatForm(
            (Block(TALLY, values[:, None], width, self._formulas, constants, self._code, prior),),
            mle=lambda s: self._theta((s[1:] / s[1:].sum()).tolist()),
            state=state,
            estimates=lambda s: dict(zip(self.categories, s[1:] / s[0], strict=True)),
        )


def label_numbers(numbers: Mapping[Label, int], xs: Batch[Label], name: str) -> Floats:
    """The number of each item's label. ``name`` is what the user calls the known labels."""
    items = as_items(xs)
    if isinstance(items, Rows):
        raise DataError("Categorical reads one label per item, not a table; pass one column")
    with suppress(KeyError, TypeError):
        return np.fromiter(map(numbers.__getitem__, each(items)), float, len(items))

    def number(x: Label, index: int) -> int:
        for spelling in (x, _plain(x)):
            with suppress(KeyError, TypeError):
                return numbers[spelling]
        unknown = f"add it to the {name}, which are {show(tuple(numbers))}"
        raise ItemError(index, f"is {show(x)}; {SKIP_GAPS if is_gap(x) else unknown}")

    return np.array([number(x, i) for i, x in enumerate(each(items))], dtype=float)


def _plain(x: Any) -> Any:
    """A NumPy scalar as Python's own. ``item`` alone would turn nanoseconds into an integer."""
    if isinstance(x, np.datetime64 | np.timedelta64) and isinstance(x.item(), int):
        coarse = x.astype(f"{x.dtype.kind}8[us]")
        return coarse.item() if coarse == x else x
    return x.item() if isinstance(x, np.generic) else x


def distinct_labels(given: Iterable[Label], name: str = "categories") -> tuple[Label, ...]:
    if isinstance(given, set | frozenset):  # whose order differs from process to process
        given = sorted(given, key=repr)
    labels = tuple(each(given))
    try:
        repeated = len(set(labels)) < len(labels)
    except TypeError:
        raise ParameterError(f"{name} must be hashable, not {show(labels)}") from None
    if repeated or not labels:
        raise ParameterError(f"{name} must list one label or more, each once: {show(labels)}")
    if any(map(is_gap, labels)):
        raise ParameterError(
            f"the {name} {show(labels)} hold a missing value; leave it out, and use missing(...)"
        )
    return labels
