"""A fitted mixture."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Generic

import numpy as np

from fmodel.core import (
    Batch,
    Family,
    Floats,
    Ints,
    ItemError,
    ParameterError,
    Rows,
    S,
    Theta,
    X,
    sample,
    show,
)
from fmodel.core._batches import as_items, item_at, take
from fmodel.core._display import brief, html_table, text_table
from fmodel.core._support import ArrayValue, FrozenMap, read_only, whole_number
from fmodel.mixture._constants import NEGLIGIBLE
from fmodel.mixture._em import Parameters, bayes_rule
from fmodel.mixture._observations import in_order

_HEADER = ("component", "weight", "theta")


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(ArrayValue, Generic[X, Theta, S]):
    """The density ``sum(weights[j] * exp(family.lpr(components[j], x)))``, and how it was fitted.

    >>> from fmodel import run
    >>> from fmodel.mixture import fit_mixture
    >>> from fmodel.models import Poisson
    >>> mixture = run(fit_mixture([0, 1, 2, 1, 30, 34], Poisson()))
    >>> mixture.predict([3, 25])
    array([0, 1])
    >>> mixture.responsibilities([9]).round(2)
    array([[0.62, 0.38]])
    """

    family: Family[X, Theta, S]
    """The family, calibrated on the data."""
    weights: Floats
    components: tuple[Theta, ...]
    log_likelihood: float
    """Of all the data, at these very parameters."""
    n: int
    """The number of items, gaps aside."""
    iterations: int
    converged: bool
    history: tuple[float, ...] = ()
    """The log-likelihood at the start and after each iteration; over a kd-tree, a lower bound."""
    costs: Mapping[int, float] = field(default_factory=FrozenMap[int, float])
    """If the criterion chose the number of components, its nats for each number that was tried.
    They are infinite where every fit had a collapsed component."""
    collapsed: tuple[int, ...] = ()
    """The components that stand on too few distinct items to be trusted."""
    columns: tuple[str, ...] = field(default=(), compare=False)
    """The names of the data's columns, if it had any. Those of a later table are found by name."""
    statistics: tuple[S, ...] = field(default=(), compare=False)
    """The statistic of each component's share of the data."""
    skipped: int = 0
    """The number of items that the family skipped as missing."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", read_only(self.weights, np.float64))
        object.__setattr__(self, "components", tuple(self.components))

    def _check(self) -> None:
        k, weights = len(self.components), self.weights
        if weights.shape != (k,) or not ((weights >= 0).all() and abs(weights.sum() - 1) < 1e-6):
            raise ParameterError(
                f"{k} components need {k} weights, 0 or more, that sum to 1, "
                f"not {show(weights.tolist())}"
            )

    def _key(self) -> tuple[Hashable, ...]:
        return tuple(_plain(getattr(self, own.name)) for own in fields(self) if own.compare)

    def _share_out(self, data: Batch[object]) -> tuple[Floats, Floats]:
        items: Any = in_order(data, self.columns)  # the family checks each item as it reads it
        at = Parameters(self.weights, self.components)
        return bayes_rule(
            at.log_weights, np.array([self.family.lprs(t, items) for t in at.components])
        )

    def lprs(self, data: Batch[object]) -> Floats:
        """The log-density, or log-probability, of each item."""
        return self._share_out(data)[0]

    def responsibilities(self, data: Batch[object]) -> Floats:
        """The probability that each item (a row) came from each component (a column)."""
        densities, shares = self._share_out(data)
        for index in np.flatnonzero(densities == -math.inf)[:1].tolist():
            raise ItemError(
                index,
                f"is {show(item_at(data, index))}, which no component "
                "can produce; drop the items whose lprs is -inf, or fit on data like them",
            )
        return shares.T

    def predict(self, data: Batch[object]) -> Ints:
        """The number of each item's likeliest component."""
        labels: Ints = self.responsibilities(data).argmax(axis=1)
        return labels

    def sample(self, size: int, *, seed: int | np.random.Generator = 0) -> Batch[X]:
        """Independent draws, in the kind of batch that the family's ``sample`` gives."""
        given = isinstance(seed, np.random.Generator)
        rng = np.random.default_rng(seed if given else whole_number("seed", seed, least=0))
        sizes = rng.multinomial(whole_number("size", size, least=0), self.weights).tolist()
        pairs = zip(self.components, sizes, strict=True)
        draws = _joined([sample(self.family, theta, own, rng) for theta, own in pairs])
        if isinstance(draws, Rows) and len(draws.names) == len(self.columns):
            draws = Rows(self.columns, draws.columns)
        return take(as_items(draws), rng.permutation(size))

    def _title(self) -> str:
        k = len(self.components)
        return (
            f"{k} component{'s' * (k != 1)} over {self.n:,} item{'s' * (self.n != 1)}, "
            f"log-likelihood {self.log_likelihood:.3f}"
        )

    def _lines(self) -> list[tuple[int, float, str]]:
        thetas = [brief(theta) for theta in self.components]
        return list(zip(range(len(thetas)), self.weights.tolist(), thetas, strict=True))

    def _notes(self) -> list[str]:
        notes = [] if self.converged else [self._unconverged()]
        notes += [
            f"Component {j} stands on too few distinct items to be trusted; try fewer components."
            for j in self.collapsed
        ]
        notes += [
            f"Component {j} explains none of the data; try fewer components, or no start."
            for j in np.flatnonzero(self.weights * self.n <= NEGLIGIBLE)
        ]
        if self.costs and len(self.components) == max(self.costs) > 1:
            notes.append("No more components were tried: max_components or the data allow no more.")
        return notes

    def _unconverged(self) -> str:
        gains = np.diff(self.history[-2:]).tolist()
        last = "".join(f", and the last gained {gain:.2g} nats" for gain in gains)
        return (
            f"Not converged: it stopped after {self.iterations} iteration"
            f"{'s' * (self.iterations != 1)}{last}. Raise max_iter, or pass this mixture as start."
        )

    def __repr__(self) -> str:
        return f"<Mixture of {self._title()}{'' if self.converged else ', not converged'}>"

    def __str__(self) -> str:
        return "\n".join([self._title(), text_table(_HEADER, self._lines()), *self._notes()])

    def _repr_html_(self) -> str:
        return html_table(_HEADER, self._lines(), caption=self._title(), notes=self._notes())


def _plain(value: object) -> Hashable:
    """A value that compares and hashes even if a user's thetas are arrays."""
    if isinstance(value, np.ndarray):
        return _plain(value.tolist())
    return tuple(map(_plain, value)) if isinstance(value, tuple | list) else value


def _joined(batches: Sequence[Any]) -> Any:
    """Batches of one kind, end to end."""
    first = batches[0]
    if isinstance(first, Rows):
        columns = zip(*(batch.columns for batch in batches), strict=True)
        return Rows(first.names, tuple(map(np.concatenate, columns)))
    if isinstance(first, np.ndarray):
        return np.concatenate(batches)
    return [x for batch in batches for x in batch]
