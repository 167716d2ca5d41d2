"""A hidden Markov model, fitted or made by hand."""

from bisect import bisect
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import accumulate
from typing import Any, Generic, cast

import numpy as np
from numpy.typing import ArrayLike

from fmodel.core import (
    Batch,
    DataError,
    Family,
    Floats,
    Ints,
    ItemError,
    ParameterError,
    Rows,
    S,
    Theta,
    X,
    in_order,
    prepared,
    require_capability,
    show,
)
from fmodel.core._display import html_table, named_brief, named_parameters, text_table
from fmodel.core._support import ArrayValue, FrozenMap, read_only, whole_number
from fmodel.hmm._constants import MOST_STATES, NEVER_LEFT
from fmodel.hmm._inference import chain_of, filtered, likeliest_path, smoothed, starts_of
from fmodel.hmm._recursions import Chain, predicted
from fmodel.mixture import draws_of, hashable
from fmodel.mixture._observations import lenient_log_densities, observe

_CHUNK = 2**15  # items whose densities are worked out together, which keeps them in the cache


@dataclass(frozen=True, eq=False, repr=False)
class Hmm(ArrayValue, Generic[X, Theta, S]):
    """A Markov chain of hidden states, in each of which items follow the family at its own theta.

    Each method that reads data takes ``lengths``, for several sequences that stand end to end.

    >>> from fmodel.models import Poisson
    >>> hmm = Hmm.of(Poisson(), [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [1.0, 8.0])
    >>> hmm.predict([0, 1, 4, 1, 9, 4, 7])
    array([0, 0, 0, 0, 1, 1, 1])
    """

    family: Family[X, Theta, S]
    """The family, calibrated on the data."""
    initial: Floats
    """The probability of each state at the start of a sequence."""
    transitions: Floats
    """Row ``i`` has the probability of each next state, after state ``i``."""
    states: tuple[Theta, ...]
    """The theta of each state. A fit numbers them in the order in which they first appear."""
    history: tuple[float, ...] = ()
    """The log-likelihood at the start and after each iteration."""
    converged: bool = True
    n: int = 0
    """The number of items that were fitted."""
    skipped: int = 0
    """The number of items that the family skipped as missing."""
    outliers: tuple[int, ...] = ()
    """The positions of the few items that lay so far out that the fit set them aside."""
    costs: Mapping[int, float] = field(default_factory=FrozenMap[int, float])
    """If the criterion chose the number of states, its nats for each number that was tried."""
    columns: tuple[str, ...] = field(default=(), compare=False)
    """The names of the data's columns, if it had any. Those of a later table are found by name."""

    def __post_init__(self) -> None:
        if not 0 < (k := len(self.states)) <= MOST_STATES:
            raise ParameterError(f"a hidden Markov model has 1 to {MOST_STATES} states, not {k}")
        transitions = _distributions("transitions", self.transitions, (k, k))
        object.__setattr__(self, "initial", _distributions("initial", self.initial, (k,)))
        object.__setattr__(self, "transitions", transitions)

    @staticmethod
    def of(
        family: Family[X, Theta, S],
        initial: ArrayLike,
        transitions: ArrayLike,
        states: Iterable[Theta],
    ) -> "Hmm[X, Theta, S]":
        """A model made by hand, to use as it is or to start a fit from."""
        require_capability(family, Family, "Hmm.of")
        if not isinstance(states, Iterable):
            raise ParameterError(f"states must hold one theta for each state, not {show(states)}")
        thetas = tuple(states)
        for theta in thetas:
            try:
                family.ll(family.ss([]), theta)
                family.lprs(theta, [])
            except (AttributeError, TypeError, DataError) as error:
                raise ParameterError(
                    f"{show(theta)} is not a theta of {family}: {error}"
                ) from error
        return Hmm(family, cast(Floats, initial), cast(Floats, transitions), thetas)

    @property
    def log_likelihood(self) -> float:
        """Of the items that were fitted, at these very parameters. ``lprs`` scores other data."""
        return self.history[-1] if self.history else 0.0

    def predict(self, data: Batch[object], *, lengths: Batch[int] | None = None) -> Ints:
        """The likeliest path: one state for each item, by Viterbi's algorithm."""
        densities = self._densities(data)
        return likeliest_path(self._chain, densities, starts_of(lengths, densities.shape[1]))

    def responsibilities(self, data: Batch[object], *, lengths: Batch[int] | None = None) -> Floats:
        """The probability that each item (a row) came from each state (a column), given all."""
        densities = self._densities(data)
        return smoothed(self._chain, densities, starts_of(lengths, densities.shape[1])).shares.T

    def lprs(self, data: Batch[object], *, lengths: Batch[int] | None = None) -> Floats:
        """Each item's log-density, given those before it. Their sum is the log-likelihood."""
        densities = self._densities(data, lenient=False)
        return smoothed(self._chain, densities, starts_of(lengths, densities.shape[1])).terms

    def filter(self, batches: Iterable[Batch[object]]) -> Iterator[Floats]:
        """For each batch of a stream, the probability of each state at each item, given the past.

        Like ``responsibilities``, each result has a row for each item. Its last row is the present
        belief. It is lazy, and holds only that row.
        """
        chain, seen = self._chain, 0
        for batch in batches:
            try:
                beliefs = filtered(chain, self._densities(batch))
            except ItemError as error:
                raise error.at(seen + error.index) from None
            if size := beliefs.shape[1]:
                chain, seen = chain._replace(initial=predicted(chain, beliefs[:, -1])), seen + size
            yield np.exp(beliefs.T)

    def sample(self, size: int, *, seed: int | np.random.Generator = 0) -> Batch[X]:
        """One sequence, in the kind of batch that the family's ``sample`` gives."""
        given = isinstance(seed, np.random.Generator)
        rng = np.random.default_rng(seed if given else whole_number("seed", seed, least=0))
        lots = rng.random(whole_number("size", size, least=0)).tolist()
        ends = np.vstack([self.transitions, self.initial]).cumsum(axis=1)
        after = (ends[:, :-1] / ends[:, -1:]).tolist()
        path = list(accumulate(lots, lambda state, lot: bisect(after[state], lot), initial=-1))
        draws = draws_of(self.family, self.states, np.array(path[1:], np.int64), rng)
        if isinstance(draws, Rows) and len(draws.names) == len(self.columns):
            return cast("Batch[X]", Rows(self.columns, draws.columns))
        return draws

    def to_table(self) -> list[dict[str, object]]:
        """One record for each state, for a data frame. ``duration`` is a visit's mean length.

        >>> from fmodel.models import Poisson
        >>> Hmm.of(Poisson(), [1, 0], [[0.75, 0.25], [0.5, 0.5]], [1.0, 8.0]).to_table()[0]
        {'state': 0, 'initial': 1.0, 'duration': 4.0, 'to 0': 0.75, 'to 1': 0.25, 'theta': 1.0}
        """
        records = list(map(self._chain_record, range(len(self.states))))
        for record, theta in zip(records, self.states, strict=True):
            for name, value in named_parameters(self.family, theta, self.columns):
                record[f"theta.{name}" if name in record else name] = value
        return records

    @property
    def _chain(self) -> Chain:
        return chain_of(self.initial, self.transitions)

    def _densities(self, data: Batch[Any], *, lenient: bool = True) -> Floats:
        items = prepared(self.family, in_order(data, self.columns))
        found, alike = np.empty((len(self.states), len(items))), np.ones(len(self.states))
        for first in range(0, len(items), _CHUNK):
            try:
                some = observe(self.family, items[first : first + _CHUNK], once=True)
                found[:, first : first + _CHUNK] = (
                    lenient_log_densities(some, self.states, alike)
                    if lenient
                    else some.log_densities(self.states)
                )
            except ItemError as error:
                raise error.at(first + error.index) from None
        return found

    def _key(self) -> tuple[Hashable, ...]:
        return tuple(hashable(getattr(self, own.name)) for own in fields(self) if own.compare)

    def _chain_record(self, i: int) -> dict[str, object]:
        row = self.transitions[i].tolist()
        never_left = row[i] >= 1 or 0 < (1 - row[i]) * self.n < NEVER_LEFT
        duration = np.inf if never_left else 1 / (1 - row[i])
        moves = {f"to {j}": p for j, p in enumerate(row)}
        return {"state": i, "initial": float(self.initial[i]), "duration": duration, **moves}

    def _title(self) -> str:
        k = len(self.states)
        fit = f" over {self.n:,} items, log-likelihood {self.log_likelihood:.3f}"
        return f"{k} state{'s' * (k != 1)}{fit if self.history else ''}"

    def _table(self) -> tuple[list[str], list[list[object]]]:
        records = [self._chain_record(i) for i in range(len(self.states))]
        lines = [
            [round(x, 3) if isinstance(x, float) else x for x in record.values()]
            + [named_brief(self.family, theta, self.columns)]
            for record, theta in zip(records, self.states, strict=True)
        ]
        return [*records[0], "theta"], lines

    def _notes(self) -> Iterator[str]:
        if not self.converged:
            yield "Not converged. Raise max_iter, or pass this model as start."
        if self.skipped:
            yield f"{self.skipped:,} of the items were skipped for a missing value."
        if self.outliers:
            yield f"Outliers were set aside at the positions {show(self.outliers)}."
        if self.costs and len(self.states) == max(self.costs) > 1:
            yield "No more states were tried: max_states or the data allow no more."

    def __repr__(self) -> str:
        return f"<Hmm of {self._title()}{'' if self.converged else ', not converged'}>"

    def __str__(self) -> str:
        return "\n".join([self._title(), text_table(*self._table()), *self._notes()])

    def _repr_html_(self) -> str:
        return html_table(*self._table(), caption=self._title(), notes=self._notes())


def _distributions(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Probabilities that sum to 1 along the last axis."""
    try:
        array = read_only(values, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape != shape or not (array >= 0).all():
        raise ParameterError(
            f"with {shape[0]} states, {name} must be probabilities of shape {shape}, "
            f"not {show(values)}"
        )
    for i, total in enumerate(np.atleast_1d(array.sum(axis=-1)).tolist()):
        if not abs(total - 1) <= 1e-6:
            which = f"row {i} of {name}" if array.ndim == 2 else name
            raise ParameterError(f"{which} must sum to 1, but it sums to {total:.7g}")
    return array
