"""A mixture as a family: ``lpr = ln sum(weights[j] * exp(family.lpr(components[j], x)))``.

No statistic smaller than the data is sufficient for it, so its statistic is a ``Multiset``.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, final

import numpy as np

from fmodel.core import (
    Batch,
    Bools,
    Description,
    Family,
    Floats,
    ParameterError,
    Real,
    S,
    Theta,
    X,
    columns_of,
    describe,
    in_order,
    means_of,
    prepared,
    require_aligned,
    require_capability,
    show,
    width_of,
)
from fmodel.core._batches import Items, as_weights, each, gaps, is_gap, is_row, take
from fmodel.core._support import offers, optional, whole_number
from fmodel.mixture._em import MOST_COMPONENTS, Em, Parameters
from fmodel.mixture._fitted import distributions, draws_from
from fmodel.mixture._search import quick_fit
from fmodel.models.statistics import Multiset, MultisetModel, listed, multiset


@dataclass(frozen=True)
class MixtureTheta(Generic[Theta]):
    """The theta of ``mixture_of``: a weight and a theta for each component.

    >>> MixtureTheta((0.25, 0.75), (1.0, 30.0)).components
    (1.0, 30.0)
    """

    weights: tuple[float, ...]
    components: tuple[Theta, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "components", tuple(self.components))
        weights = distributions("weights", self.weights, (len(self.components),))
        object.__setattr__(self, "weights", tuple(weights.tolist()))


@final
@dataclass(frozen=True)
class MixtureFamily(MultisetModel[X, MixtureTheta[Theta]], Generic[X, Theta, S]):
    """What ``mixture_of`` returns."""

    family: Family[X, Theta, S]
    n_components: int
    _is_calibrated: bool = field(default=False, kw_only=True)

    def __repr__(self) -> str:
        return f"mixture_of({self.family!r}, {self.n_components})"

    @property
    def dof(self) -> int:
        """The number of free parameters, the weights included."""
        return self.n_components * (self.family.dof + 1) - 1

    @property
    def width(self) -> int | None:
        """The columns in a row, or None if an item is a single cell."""
        return width_of(self.family)

    @property
    def description(self) -> Description[MixtureTheta[Theta]]:
        own = describe(self.family)
        return Description(
            own.support if own.support != "labels" else None,
            columns=own.columns,
            means=self._means,
            parameters=self._parameters_of,
            with_numbers=self._with_numbers,
        )

    def read(self, xs: Batch[X], /) -> Items[X]:
        """The items, with their columns in the family's order."""
        return in_order(xs, columns_of(self.family))

    def _parameters(self, theta: MixtureTheta[Theta]) -> Parameters[Theta]:
        if not isinstance(theta, MixtureTheta) or len(theta.weights) != self.n_components:
            wanted = f"a MixtureTheta of {self.n_components} components"
            raise ParameterError(f"{self} needs {wanted}, not {show(theta)}")
        return Parameters(np.array(theta.weights), theta.components)

    def log_densities(self, theta: MixtureTheta[Theta], values: Items[X], /) -> Floats:
        """``lprs`` of items that have been ``read``."""
        at, em = self._parameters(theta), Em(self.family, values, once=True)
        joint = (em.log_densities(at.components) + at.log_weights[:, None])[at.weights > 0]
        return np.where(em.reader.present, np.logaddexp.reduce(joint), 0.0)

    def mle(self, s: Multiset[X], /) -> MixtureTheta[Theta]:
        """The best fit that EM finds from a few fixed starts. Equal statistics give equal fits."""
        (values, counts), k = listed(s), self.n_components
        if not len(values):
            return MixtureTheta((1 / k,) * k, (self.family.mle(self.family.ss([])),) * k)
        em = Em(self.family, prepared(self.family, values), counts)
        family = self.family if self._is_calibrated else replace(em, once=True).calibrated(counts)
        at = quick_fit(replace(em, model=family), k)
        return MixtureTheta(tuple(at.weights.tolist()), tuple(at.components))

    def _holding(self, items: Items[X], weights: Floats | None) -> Multiset[X]:
        self.family.ss(read := prepared(self.family, items))  # it refuses a bad item
        kept = np.flatnonzero(Em(self.family, read, once=True).weights)
        return multiset(_comparable(take(items, kept)), None if weights is None else weights[kept])

    def present(self, xs: Batch[X], /) -> Bools:
        """False for each item that the family skips."""
        return Em(self.family, self.read(xs), once=True).reader.present

    def calibrated(self, xs: Batch[X], /) -> Self:
        """The model with the floor under each component's spread fixed by all the data."""
        return self._fitted_to(xs, None)

    def calibrated_on(self, xs: Batch[X], weights: Batch[Real], /) -> Self:
        """``calibrated``, where each item counts as often as its weight says."""
        require_aligned(xs=xs, weights=weights)
        return self._fitted_to(xs, as_weights(weights, len(xs)))

    def _fitted_to(self, xs: Batch[X], weights: Floats | None) -> Self:
        if self._is_calibrated or not self.present(xs).any():
            return self
        em = Em(self.family, prepared(self.family, self.read(xs)), once=True)
        return replace(self, family=em.calibrated(weights), _is_calibrated=True)

    @optional
    def sample(
        self, theta: MixtureTheta[Theta], size: int, rng: np.random.Generator, /
    ) -> Batch[X]:
        """Independent draws."""
        return draws_from(self.family, self._parameters(theta), size, rng)

    def _why_not(self, method: str) -> str | None:
        return None if offers(self.family, method) else f"{self.family} has no {method}"

    def _means(self, thetas: Sequence[MixtureTheta[Theta]]) -> Floats:
        return np.array(
            [theta.weights @ means_of(self.family, theta.components) for theta in thetas]
        )

    def _with_numbers(
        self, theta: MixtureTheta[Theta], numbers: Sequence[float]
    ) -> MixtureTheta[Theta]:
        rows = np.reshape(numbers, (self.n_components, -1))
        components = map(describe(self.family).with_numbers, theta.components, rows[:, 1:].tolist())
        return MixtureTheta(tuple(rows[:, 0] / rows[:, 0].sum()), tuple(components))

    def _parameters_of(
        self, theta: MixtureTheta[Theta], columns: Sequence[str]
    ) -> Iterator[tuple[str, object]]:
        for j, (weight, own) in enumerate(zip(theta.weights, theta.components, strict=True)):
            yield f"weights.{j}", weight
            for name, value in describe(self.family).parameters(own, columns):
                yield f"components.{j}.{name}", value


def _comparable(items: Items[X]) -> Batch[X]:
    """The items with None for each missing cell, since NaN is not equal to itself."""

    def plain(x: Any) -> Any:
        if not is_row(x):
            return None
        return getattr(x, "_make", tuple)(None if is_gap(cell) else cell for cell in x)

    absent = gaps(items).tolist()
    pairs = zip(each(items), absent, strict=True)
    return [plain(x) if lacks else x for x, lacks in pairs] if any(absent) else items


def mixture_of(family: Family[X, Theta, S], n_components: int) -> MixtureFamily[X, Theta, S]:
    """A mixture of the family, as the model of a segment, a leaf, a state or a class.

    Its statistic is the data itself, and each ``mle`` is a short run of EM from a few fixed starts.
    So it suits hundreds of items. To fit one mixture well, use ``fit_mixture``.

    >>> from fmodel.models import Poisson
    >>> model = mixture_of(Poisson(), 2)
    >>> theta = model.mle(model.ss([0, 1, 2, 1, 1, 1, 30, 34]))
    >>> [round(x, 2) for x in (*theta.weights, *theta.components)]
    [0.75, 0.25, 1.0, 32.0]
    """
    require_capability(family, Family, "mixture_of")
    return MixtureFamily(family, whole_number("n_components", n_components, most=MOST_COMPONENTS))
