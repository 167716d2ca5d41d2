"""A fitted mixture."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from fmodel._engine import MOST_ITEMS
from fmodel.core import (
    Batch,
    Fitted,
    Floats,
    Ints,
    ParameterError,
    Rows,
    S,
    Scalable,
    Theta,
    X,
    counted,
    width_of,
)
from fmodel.core._display import Lines, brief, named_brief
from fmodel.core._support import FrozenMap, generator, read_only, whole_number
from fmodel.functional import unique
from fmodel.mixture._components import Components
from fmodel.mixture._em import MOST_COMPONENTS, NEGLIGIBLE, Parameters, bayes_rule
from fmodel.mixture._fitted import Data, EmResult, distributions, draws_from
from fmodel.mixture._impute import imputed, refilled

Filled = TypeVar("Filled")

_HEADER = ("component", "weight", "theta")
_WIDEST, _MOST_ACROSS = 160, 12  # characters of a theta on one line; components side by side


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(EmResult[X, Theta, S]):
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

    _PART, _MOST_PARTS = "component", MOST_COMPONENTS

    family: Fitted[X, Theta, S]
    """The family, calibrated on the data, with its prior fitted to the components."""
    weights: Floats
    components: tuple[Theta, ...]
    log_likelihood: float
    """Of all the data, at these very parameters."""
    n: int
    """The number of items, missing ones aside."""
    iterations: int
    converged: bool
    history: tuple[float, ...] = ()
    """The log-likelihood at the start and after each iteration; over a kd-tree, a lower bound."""
    costs: Mapping[int, float] = field(default_factory=FrozenMap[int, float])
    """The criterion's nats for each number of components that was tried. They are infinite where
    every fit had a collapsed component."""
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
        distributions("weights", self.weights, (k := len(self.components),))
        if len(self.statistics) not in (0, k):
            raise ParameterError(f"{k} components need {k} statistics, not {len(self.statistics)}")

    @property
    def _parameters(self) -> Parameters[Theta]:
        return Parameters(self.weights, self.components)

    @cached_property
    def _parts(self) -> Components[X, Theta, S]:
        statistics, sizes = list(self.statistics), self.weights * float(self.n)
        for j in np.flatnonzero(sizes > MOST_ITEMS).tolist():
            if statistics and isinstance(self.family, Scalable):
                statistics[j] = self.family.scale_ss(statistics[j], MOST_ITEMS / sizes[j])
        return Components(self.family, self.columns, self.components, statistics)

    def _shares(self, data: Batch[object], *, predictive: bool = False) -> Floats:
        parts, log_weights = self._parts.informative, self._parameters.log_weights
        if predictive and parts.has_posterior:
            return bayes_rule(log_weights, parts.log_predictives(data))[1]
        return bayes_rule(log_weights, parts.log_densities(data, self.weights > 0))[1]

    def lprs(self, data: Data[X]) -> Floats:
        """The log-density, or log-probability, of each item."""
        return bayes_rule(self._parameters.log_weights, self._parts.log_densities(data))[0]

    def log_predictive(self, data: Data[X]) -> Floats:
        """Each item's log-density, averaged over the posterior of each component's theta.

        It is the better score for new data: it allows for the error of the estimates, and rules out
        no declared value. If the family is not ``Bayesian`` it is ``lprs``.
        """
        if not self._parts.has_posterior:
            return self.lprs(data)
        return bayes_rule(self._parameters.log_weights, self._parts.log_predictives(data))[0]

    def responsibilities(self, data: Data[X]) -> Floats:
        """The probability that each item (a row) came from each component (a column).

        A cell that every component rules out is ignored, and the row is judged by its others.
        """
        return self._shares(data).T

    def predict(self, data: Data[X]) -> Ints:
        """The number of each item's likeliest component."""
        return np.asarray(self.responsibilities(data).argmax(axis=1))

    def sample(self, size: int, *, seed: int | np.random.Generator = 0) -> Batch[X]:
        """Independent draws, in the kind of batch that the family's ``sample`` gives."""
        size = whole_number("size", size, least=0)
        return self._named(draws_from(self.family, self._parameters, size, generator(seed)))

    def impute(self, table: Filled) -> Filled:
        """A copy of the table, in which each missing cell is filled from the rest of its row.

        A number becomes its conditional mean, and a label the likeliest one.

        >>> from fmodel import run
        >>> from fmodel.mixture import fit_mixture
        >>> from fmodel.models import Categorical, Poisson, missing, product
        >>> family = product(missing(Poisson()), missing(Categorical("ab")))
        >>> mixture = run(fit_mixture([(0, "a"), (2, "a"), (40, "b"), (42, "b")], family))
        >>> mixture.impute([(38, None), (None, "b")])
        [(38.0, 'b'), (41.0, 'b')]
        """

        def fill(rows: Rows) -> Rows:
            items = rows if width_of(self.family) else rows.columns[0]
            return imputed(self.family, self.components, self._shares(items), rows)

        filled: Filled = refilled(table, self.columns, fill)
        return filled

    def to_table(self) -> list[dict[str, object]]:
        """One record for each component, with its weight and its parameters, for a data frame.

        >>> from fmodel import run
        >>> from fmodel.mixture import fit_mixture
        >>> from fmodel.models import Gaussian
        >>> run(fit_mixture([1, 3], Gaussian(), n_components=1)).to_table()
        [{'component': 0, 'weight': 1.0, 'mean': 2.0, 'sd': 1.0}]
        """
        weights = enumerate(self.weights.tolist())
        return self._with_thetas({"component": j, "weight": weight} for j, weight in weights)

    def _title(self) -> str:
        k = len(self.components)
        return (
            f"{counted(k, 'component')} over {counted(self.n, 'item')}, "
            f"log-likelihood {self.log_likelihood:.3f}"
        )

    def _table(
        self, header: Sequence[str] = _HEADER, labels: Sequence[object] = ()
    ) -> tuple[Sequence[str], Lines]:
        """A line for each component; or, if that would be too long, for each parameter."""
        thetas = [named_brief(self.family, theta, self.columns) for theta in self.components]
        labels = labels or range(len(thetas))
        if max(map(len, thetas)) <= _WIDEST or len(thetas) > _MOST_ACROSS:
            return header, list(zip(labels, self.weights.tolist(), thetas, strict=True))
        records = self.to_table()
        _, _, *names = unique(name for record in records for name in record)
        lines = [[name, *(_short(record.get(name)) for record in records)] for name in names]
        return [header[0], *map(str, labels)], [[header[1], *self.weights.tolist()], *lines]

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        for j in self.collapsed:
            yield f"Component {j} stands on too few distinct items to be trusted; try fewer."
        for j in np.flatnonzero(self.weights * self.n <= NEGLIGIBLE).tolist():
            yield f"Component {j} explains none of the data; try fewer components, or no start."


def _short(value: object) -> object:
    return brief(value, nested=True) if isinstance(value, np.ndarray | tuple) else value
