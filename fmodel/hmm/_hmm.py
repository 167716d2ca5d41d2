"""A hidden Markov model, fitted or made by hand."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, repeat

import numpy as np
from numpy.typing import ArrayLike

from fmodel._engine import Predictive, law_at, mixed
from fmodel.core import (
    Batch,
    Family,
    Fitted,
    Floats,
    Ints,
    ItemError,
    ParameterError,
    S,
    Theta,
    X,
    counted,
    in_order,
    require_capability,
    show,
)
from fmodel.core._display import named_brief
from fmodel.core._support import FrozenMap, generator, whole_number
from fmodel.hmm._recursions import (
    Chain,
    chain_of,
    filtered,
    likeliest_path,
    predicted,
    smoothed,
    starts_of,
)
from fmodel.mixture import (
    Components,
    Data,
    EmResult,
    Parameters,
    as_fitted,
    distributions,
    draws_of,
    normalised,
    require_thetas,
)

MOST_STATES = 200
"""The time of an iteration grows with the square of the number of states, and a path's steps are
held in one byte each."""
_NEVER_LEFT = 1e-3
"""A fit that expects fewer departures from a state, in all its items, is on its way to none."""
_SQUARINGS = 64  # of the transitions, which then span more steps than any series has


@dataclass(frozen=True, eq=False, repr=False)
class Hmm(EmResult[X, Theta, S]):
    """A Markov chain of hidden states, in each of which items follow the family at its own theta.

    Each method that reads data takes ``lengths``, for several sequences that stand end to end.

    >>> from fmodel.models import Poisson
    >>> hmm = Hmm.of(Poisson(), [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [1.0, 8.0])
    >>> hmm.predict([0, 1, 4, 1, 9, 4, 7])
    array([0, 0, 0, 0, 1, 1, 1])
    """

    _PART, _MOST_PARTS = "state", MOST_STATES

    family: Fitted[X, Theta, S]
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
    """The positions of the few items that lay so far out that they belong to no state."""
    costs: Mapping[int, float] = field(default_factory=FrozenMap[int, float])
    """The criterion's nats for each number of states that was tried."""
    columns: tuple[str, ...] = field(default=(), compare=False)
    """The names of the data's columns, if it had any. Those of a later table are found by name."""
    posterior_initial: Floats | None = field(default=None, metadata={"since": 3})
    posterior_transitions: Floats | None = field(default=None, metadata={"since": 3})
    """If it was fitted, the chain that reads new data. It is the posterior mean, so a start or a
    move that the fitted data never showed is unlikely but not ruled out."""
    background: Theta | None = field(default=None, metadata={"since": 3})
    """If there were outliers, the broad theta from which that share of items comes in any state."""

    def __post_init__(self) -> None:
        first, moves = _checked(self.initial, self.transitions, k := len(self.states))
        vars(self).update(initial=first, transitions=moves)
        if self.posterior_initial is not None or self.posterior_transitions is not None:
            first, moves = _checked(self.posterior_initial, self.posterior_transitions, k)
            vars(self).update(posterior_initial=first, posterior_transitions=moves)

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
        require_thetas(family, thetas := tuple(states), "states has", "give what its mle returns")
        return Hmm(as_fitted(family), *_checked(initial, transitions, len(thetas)), thetas)

    @property
    def log_likelihood(self) -> float:
        """Of all the items that were fitted, at ``initial``, ``transitions`` and ``states``."""
        return self.history[-1] if self.history else 0.0

    @property
    def stationary(self) -> Floats:
        """The share of time that the chain spends in each state, in the long run.

        If that depends on where it starts, it starts as ``initial`` says.

        >>> from fmodel.models import Poisson
        >>> Hmm.of(Poisson(), [1, 0], [[0.9, 0.1], [0.3, 0.7]], [1.0, 8.0]).stationary.round(2)
        array([0.75, 0.25])
        """
        power = (self.transitions + np.eye(len(self.states))) / 2  # a lazy chain has no period
        for _ in range(_SQUARINGS):
            power = normalised(power @ power)
        return normalised(self.initial @ power)

    def forecast(
        self, data: Data[X], steps: int, *, lengths: Batch[int] | None = None
    ) -> Predictive[Floats]:
        """The distribution of each of the next ``steps`` items, after the last sequence of data.

        >>> from fmodel.models import Poisson
        >>> hmm = Hmm.of(Poisson(), [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [1.0, 9.0])
        >>> hmm.forecast([0, 1, 12, 10], 3).mean.round(1)
        array([8.2, 7.6, 7. ])
        """
        whole_number("steps", steps)
        belief, transitions = self._parameters.weights, self._parameters.transitions
        densities = self._densities(data)
        if len(firsts := np.flatnonzero(starts_of(lengths, densities.shape[1]))):
            belief = np.exp(filtered(self._chain, densities[:, firsts[-1] :])[:, -1]) @ transitions
        beliefs = np.array([*accumulate(repeat(transitions, steps - 1), np.dot, initial=belief)])
        law = mixed(law_at(self.family, self.states), np.arange(len(belief)), beliefs)
        return Predictive(law._replace(lprs=lambda i, xs: law.lprs(i, in_order(xs, self.columns))))

    def predict(self, data: Data[X], *, lengths: Batch[int] | None = None) -> Ints:
        """The likeliest path: one state for each item, by Viterbi's algorithm."""
        densities = self._densities(data)
        return likeliest_path(self._chain, densities, starts_of(lengths, densities.shape[1]))

    def responsibilities(self, data: Data[X], *, lengths: Batch[int] | None = None) -> Floats:
        """The probability that each item (a row) came from each state (a column), given all."""
        densities = self._densities(data)
        (shares, _), _ = smoothed(self._chain, densities, starts_of(lengths, densities.shape[1]))
        return shares.T

    def lprs(self, data: Data[X], *, lengths: Batch[int] | None = None) -> Floats:
        """Each item's log-density, given those before it. Their sum scores a model on new data."""
        densities = self._densities(data, informative=False)
        return smoothed(self._chain, densities, starts_of(lengths, densities.shape[1]))[1]

    def filter(self, batches: Iterable[Data[X]]) -> Iterator[Floats]:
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
        rng = generator(seed)
        lots = rng.random(whole_number("size", size, least=0)).tolist()
        ends = np.vstack([self.transitions, self.initial]).cumsum(axis=1)
        after = (ends[:, :-1] / ends[:, -1:]).tolist()
        path = list(accumulate(lots, lambda state, lot: bisect(after[state], lot), initial=-1))
        return self._named(draws_of(self.family, self.states, np.array(path[1:], np.int64), rng))

    def to_table(self) -> list[dict[str, object]]:
        """One record for each state, for a data frame. ``duration`` is a visit's mean length.

        >>> from fmodel.models import Poisson
        >>> Hmm.of(Poisson(), [1, 0], [[0.75, 0.25], [0.5, 0.5]], [1.0, 8.0]).to_table()[0]
        {'state': 0, 'initial': 1.0, 'duration': 4.0, 'to 0': 0.75, 'to 1': 0.25, 'theta': 1.0}
        """
        return self._with_thetas(map(self._chain_record, range(len(self.states))))

    @property
    def _parameters(self) -> Parameters[Theta]:
        if self.posterior_initial is None or self.posterior_transitions is None:
            return Parameters(self.initial, self.states, self.transitions)
        return Parameters(self.posterior_initial, self.states, self.posterior_transitions)

    @property
    def _chain(self) -> Chain:
        return chain_of(self._parameters.weights, self._parameters.transitions)

    @cached_property
    def _parts(self) -> Components[X, Theta, S]:
        thetas = self.states if self.background is None else (*self.states, self.background)
        return Components(self.family, self.columns, thetas)

    def _densities(self, data: Batch[object], *, informative: bool = True) -> Floats:
        """Each state's log-density of each item, with the background's share in it.

        It is of all the cells, or of just those that tell the states apart.
        """
        if informative:
            found = self._parts.informative.log_densities(data, slice(None))
        else:
            found = self._parts.log_densities(data)
        if self.background is None:
            return found
        share = len(self.outliers) / self.n
        return np.asarray(np.logaddexp(found[:-1] + np.log1p(-share), found[-1] + np.log(share)))

    def _chain_record(self, i: int) -> dict[str, object]:
        row = self.transitions[i].tolist()
        never_left = row[i] >= 1 or 0 < (1 - row[i]) * self.n < _NEVER_LEFT
        duration = np.inf if never_left else 1 / (1 - row[i])
        moves = {f"to {j}": p for j, p in enumerate(row)}
        return {"state": i, "initial": float(self.initial[i]), "duration": duration, **moves}

    def _title(self) -> str:
        k = len(self.states)
        fit = f" over {self.n:,} items, log-likelihood {self.log_likelihood:.3f}"
        return f"{counted(k, 'state')}{fit if self.history else ''}"

    def _table(self) -> tuple[list[str], list[list[object]]]:
        records = [self._chain_record(i) for i in range(len(self.states))]
        lines = [
            [round(x, 3) if isinstance(x, float) else x for x in record.values()]
            + [named_brief(self.family, theta, self.columns)]
            for record, theta in zip(records, self.states, strict=True)
        ]
        return [*records[0], "theta"], lines

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        if self.outliers:
            yield f"The items at the positions {show(self.outliers)} are outliers, in no state."


def _checked(initial: object, transitions: object, k: int) -> tuple[Floats, Floats]:
    if not 0 < k <= MOST_STATES:
        raise ParameterError(f"a hidden Markov model has 1 to {MOST_STATES} states, not {k}")
    moves = distributions("transitions", transitions, (k, k))
    return distributions("initial", initial, (k,)), moves
