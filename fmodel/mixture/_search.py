"""The search for a good place to start: many short runs of EM, then exchanges of components."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Generic, TypeAlias

import numpy as np

from fmodel.core import Bools, Family, S, Theta, X
from fmodel.core._batches import Items
from fmodel.core._support import unique
from fmodel.mixture._collapse import Inspector, Verdict
from fmodel.mixture._em import Climb, Parameters, climb, share_out
from fmodel.mixture._starts import Dealer, dealers, dealt
from fmodel.mixture._views import View, view_of

Start: TypeAlias = Callable[[], Parameters[Theta]]

_HEAT = (8, 1e-4)  # max_iter and tol of the run that every start gets
_FINAL = (100, 3e-6)  # and of the run that the best few get
_FINALISTS = 3
_TIE = 0.01  # nats. Of runs this close the first wins, so that rounding errors decide nothing.


@dataclass(frozen=True)
class Trial(Generic[Theta]):
    start: Parameters[Theta]
    end: Parameters[Theta]
    log_likelihood: float
    verdict: Verdict

    def beats(self, other: "Trial[Theta]", margin: float = _TIE) -> bool:
        """A fit with a collapsed component loses to any without."""
        if bool(self.verdict.collapsed) != bool(other.verdict.collapsed):
            return not self.verdict.collapsed
        gain = self.log_likelihood - other.log_likelihood
        return gain - (self.verdict.unearned() - other.verdict.unearned()) > margin


def _best(trials: Iterable[Trial[Theta]]) -> Trial[Theta]:
    best, *rest = trials
    for trial in rest:
        best = trial if trial.beats(best) else best
    return best


@dataclass(frozen=True)
class Search(Generic[X, Theta, S]):
    """The search over some items. ``model`` is ``family``, calibrated."""

    family: Family[X, Theta, S]
    model: Family[X, Theta, S]
    items: Items[X]
    restarts: int
    seed: int

    @cached_property
    def view(self) -> View[Theta]:
        return view_of(self.model, self.items)

    @cached_property
    def inspector(self) -> Inspector[X, Theta, S]:
        return Inspector(self.family, self.items, self.view)

    @cached_property
    def _dealers(self) -> tuple[Dealer, ...]:
        return dealers(self.view, self.items)

    def best(self, k: int, smaller: Parameters[Theta] | None = None) -> Trial[Theta]:
        """The best fit found with k components. One with k - 1 suggests further starts."""
        rng, everything = np.random.default_rng([self.seed, k]), np.ones(len(self.items))
        if k == 1:
            only = self.view.parameters(everything[None])
            return self._trial(only, climb(self.view.step, only, 0, 0))

        def fresh(turn: int) -> Parameters[Theta]:
            deal = self._dealers[turn % len(self._dealers)]
            return self.view.parameters(dealt(deal, everything, k, rng))

        starts: list[Start[Theta]] = [partial(fresh, turn) for turn in range(self.restarts)]
        if (atom := self.inspector.atom()) is not None:
            starts.append(partial(self._around, atom, k, rng))
        best = self._contest([*starts, *(self._splits(smaller, rng) if smaller else ())])
        for _ in range(k if k > 2 else 0):
            exchanged = self._contest(self._splits(self._thinned(best), rng), best)
            if not exchanged.beats(best, margin=0.5):
                break
            best = exchanged
        return self._in_order(best)

    def _around(self, atom: Bools, k: int, rng: np.random.Generator) -> Parameters[Theta]:
        """The start in which one component has these tied items to itself."""
        rest = dealt(self._dealers[0], np.where(atom, 0.0, 1.0), k - 1, rng)
        return self.view.parameters(np.vstack([rest, atom.astype(np.float64)]))

    def _splits(self, at: Parameters[Theta], rng: np.random.Generator) -> Iterator[Start[Theta]]:
        """For each component, the start in which it is split in two."""
        _, shares = share_out(at, self.view.lprs)

        def split(j: int) -> Parameters[Theta]:
            deal = self._dealers[rng.integers(len(self._dealers))]
            halves = self.view.parameters(dealt(deal, shares[j], 2, rng))
            weights = np.append(np.delete(at.weights, j), at.weights[j] * halves.weights)
            kept = at.components[:j] + at.components[j + 1 :]
            return Parameters(weights, kept + halves.components)

        return (partial(split, j) for j in range(len(shares)) if shares[j].sum() > 1.5)

    def _thinned(self, trial: Trial[Theta]) -> Parameters[Theta]:
        """The fit without a collapsed component, or else without the one that is missed least."""
        _, shares = share_out(trial.end, self.view.lprs)
        losses = -np.log(np.maximum(1 - shares, 1e-12)).sum(axis=1)
        losses += len(self.items) * np.log(np.maximum(1 - trial.end.weights, 1e-12))
        dropped = (*trial.verdict.collapsed, int(losses.argmin()))[0]
        return trial.end.only([j for j in range(len(shares)) if j != dropped])

    def _contest(
        self, starts: Iterable[Start[Theta]], holder: Trial[Theta] | None = None
    ) -> Trial[Theta]:
        """Give every start a short run, and the best few that differ a long one."""
        faults: list[Exception] = []

        def attempt(begin: Start[Theta], limits: tuple[int, float]) -> list[Trial[Theta]]:
            try:
                at = begin()
                return [self._trial(at, climb(self.view.step, at, *limits))]
            except (ArithmeticError, ValueError) as fault:  # a family with no floor can collapse
                faults.append(fault)
                return []

        heats = [trial for start in starts for trial in attempt(start, _HEAT)]
        finals, places = ([holder], 1) if holder else ([], _FINALISTS)
        while heats and (places > 0 or not finals):
            leader, places = _best(heats), places - 1
            heats = [trial for trial in heats if leader.beats(trial)]
            further = attempt(partial(attrgetter("end"), leader), _FINAL)
            finals += [replace(t, start=leader.start) for t in further]
        if not finals:
            raise faults[0]
        return _best(finals)

    def _trial(self, start: Parameters[Theta], run: Climb[Theta]) -> Trial[Theta]:
        return Trial(start, run.end, run.history[-1], self.inspector.verdict(run.end))

    def _in_order(self, trial: Trial[Theta]) -> Trial[Theta]:
        """Components in the order of their first items, whichever start found them."""
        owners = share_out(trial.end, self.view.lprs)[1].argmax(axis=0).tolist()
        order = list(unique([*owners, *range(len(trial.end.components))]))
        collapsed = tuple(sorted(map(order.index, trial.verdict.collapsed)))
        verdict = replace(trial.verdict, collapsed=collapsed)
        return Trial(trial.start.only(order), trial.end.only(order), trial.log_likelihood, verdict)
