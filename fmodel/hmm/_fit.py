"""Fitting a hidden Markov model: the search for a start and a size, and the last run of EM."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from returns.result import Result

from fmodel._engine import objective_of, require_criterion
from fmodel.core import (
    Batch,
    Bic,
    Bools,
    Criterion,
    DataError,
    Estimator,
    Family,
    FmodelError,
    Ints,
    LimitError,
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    bound,
    fallible,
    prepared,
    reporter,
    require_capability,
    show,
)
from fmodel.core._batches import Items, take
from fmodel.core._support import FrozenMap, non_negative, whole_number
from fmodel.hmm._constants import BLOCK, COMPARING_RUN, MOST_STATES
from fmodel.hmm._em import BaumWelch, HmmSearch, Parameters
from fmodel.hmm._hmm import Hmm
from fmodel.hmm._inference import starts_of
from fmodel.hmm._outliers import outliers_of
from fmodel.mixture import Run, Stopping, require_estimator, run_em
from fmodel.mixture._observations import calibrated_on, checked, first_distinct, observe
from fmodel.mixture._search import Candidate, choose_size, criterion_cost, probabilities_cost

Earlier = TypeVar("Earlier")
EarlierS = TypeVar("EarlierS")
"""The items and the statistic of a start, which need not have the types of the new ones."""


def fit_hmm(
    data: Batch[X],
    family: Family[X, Theta, S],
    *,
    n_states: int | None = None,
    lengths: Batch[int] | None = None,
    criterion: Criterion = Bic(),
    estimator: Estimator[Theta, S] | None = None,
    start: Hmm[Earlier, Theta, EarlierS] | None = None,
    max_iter: int = 1000,
    tol: float = 1e-9,
    max_states: int = 10,
    restarts: int = 15,
    sample_size: int = 5000,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result[Hmm[X, Theta, S], FmodelError]:
    """A hidden Markov model over any family, fitted by EM.

    Args:
        data: The items in order. Several sequences stand end to end.
        family: The model type of each state.
        n_states: How many states to fit. By default the criterion chooses.
        lengths: The number of items in each sequence, if there are several.
        criterion: When one more state is worth having.
        estimator: The M-step for each state's theta; by default the mle.
        start: A model to go on from, in place of the search for a start. No outlier is then set
            aside.
        max_iter: The most iterations of EM from the start.
        tol: EM has converged when an iteration gains less than this many nats per item. At 0 it
            runs exactly ``max_iter`` iterations.
        max_states: The most states that the criterion may choose.
        restarts: How many random starts the search tries for each number of states.
        sample_size: Of more items than this, the search looks at blocks spread over the series.
        seed: Fixes the starts.
        progress: Told ``(done, total)`` from time to time.

    >>> from fmodel import run
    >>> from fmodel.models import Poisson
    >>> hmm = run(fit_hmm([1, 0, 2, 1, 30, 34, 29, 31, 0, 2, 1, 1], Poisson()))
    >>> [round(rate) for rate in hmm.states], hmm.transitions.round(2).tolist()
    ([1, 31], [[0.86, 0.14], [0.25, 0.75]])
    """

    @fallible
    def fitted() -> Hmm[X, Theta, S]:
        require_capability(family, Family, "fit_hmm")
        require_criterion(criterion)
        require_estimator(estimator)
        size = _size(n_states, start)
        table, columns = bound(data, family, () if start is None else start.columns)
        problem = _Problem(
            family,
            prepared(family, table),
            starts_of(lengths, len(table)),
            size,
            criterion,
            estimator,
            Stopping(whole_number("max_iter", max_iter, least=0), non_negative("tol", tol)),
            whole_number("max_states", max_states, most=MOST_STATES),
            whole_number("restarts", restarts),
            whole_number("sample_size", sample_size),
            whole_number("seed", seed, least=0),
            reporter(progress),
        )
        found = _without_outliers(problem) if start is None else problem.from_start(start)
        problem.progress(problem.total, problem.total)
        return replace(found, columns=columns)

    return fitted()


def _size(n_states: int | None, start: Hmm[Any, Theta, Any] | None) -> int | None:
    """The number of states, unless the criterion is to choose it."""
    size = None if n_states is None else whole_number("n_states", n_states)
    if start is not None and not isinstance(start, Hmm):
        raise ParameterError(
            f"start must be an Hmm, not {show(start)}; make one with Hmm.of(...), "
            "or take one from a Result with run(...)"
        )
    if start is not None and size not in (None, k := len(start.states)):
        raise ParameterError(f"start has {k} states, not n_states={size}; drop one")
    if size is not None and size > MOST_STATES:
        raise LimitError(f"the limit is {MOST_STATES} states, not {size}; ask for fewer")
    return size if start is None else len(start.states)


def _without_outliers(problem: "_Problem[X, Theta, S]") -> Hmm[X, Theta, S]:
    """The fit, made again without any outliers if they cost the other items a state."""
    first, em = problem.searched(), problem.em
    if problem.size == 1:
        return first
    terms, shares, _ = em.smoothed(Parameters(first.initial, first.transitions, first.states))
    with suppress(DataError):  # without them, there may be too few distinct items
        if len(outliers := outliers_of(em.data, shares)):
            rest = replace(problem, outliers=tuple(outliers.tolist()), progress=reporter(None))
            second = rest.searched()
            gain = second.log_likelihood - float(np.delete(terms, outliers).sum())
            price = (first.family.dof / 2 + len(first.states)) * math.log(em.data.n)
            return second if len(second.states) < len(first.states) or gain > price else first
    return first


@dataclass(frozen=True, eq=False)
class _Problem(Generic[X, Theta, S]):
    family: Family[X, Theta, S]
    items: Items[X]
    starts: Bools
    size: int | None
    criterion: Criterion
    estimator: Estimator[Theta, S] | None
    stopping: Stopping
    max_states: int
    restarts: int
    sample_size: int
    seed: int
    progress: Progress
    outliers: tuple[int, ...] = ()

    @property
    def total(self) -> int:
        return self.max_states + self.stopping.max_iter

    @cached_property
    def em(self) -> BaumWelch[X, Theta, S]:
        """EM over all the items, for the family as calibrated on them."""
        weights = None
        if self.outliers:
            weights = np.ones(len(self.items))
            weights[list(self.outliers)] = 0.0
        if not checked(self.family, self.items, weights)[1].n:
            raise DataError("there are no items, or only missing values; pass at least one item")
        model = calibrated_on(self.family, self.items, weights)
        data = observe(model, self.items, weights, self.estimator)
        data.warn_of_lost_cells()
        return BaumWelch(data, self.starts)

    def _distinct(self) -> Ints:
        """The positions of as many distinct items as there are states."""
        k, counted = self.size or 1, np.flatnonzero(self.em.data.weights)
        if len(found := first_distinct(take(self.items, counted), k)) < k:
            raise DataError(
                f"{k} states need at least {k} distinct items, but the data has only "
                f"{len(found)}; ask for fewer states, or let the criterion choose"
            )
        return counted[found]

    def _sample(self) -> BaumWelch[X, Theta, S]:
        """EM over a short series, or over blocks of a long one, each a sequence of its own."""
        data, n, distinct = self.em.data, len(self.items), self._distinct()
        if n <= self.sample_size:
            return self.em
        firsts = np.linspace(0, max(n - BLOCK, 0), math.ceil(self.sample_size / BLOCK)).astype(
            np.int64
        )
        kept = np.union1d(firsts[:, None] + np.arange(min(BLOCK, n)), distinct)
        starts = self.starts[kept] | (np.diff(kept, prepend=-2) > 1)
        some = observe(data.model, take(self.items, kept), data.weights[kept], self.estimator)
        return BaumWelch(some, starts)

    def _run(
        self, start: Parameters[Theta], stopping: Stopping, progress: Progress | None = None
    ) -> Run[Parameters[Theta], S]:
        if self.estimator is not None:
            stopping = stopping._replace(may_lose=stopping.max_iter)
        return run_em(self.em.step, start, stopping, progress)

    def from_start(self, start: Hmm[Any, Theta, Any]) -> Hmm[X, Theta, S]:
        """Another family's start may owe its likelihood to a spread that this one forbids."""
        self._distinct()
        model = self.em.data.model
        Hmm.of(model, start.initial, start.transitions, start.states)  # its thetas must suit
        at = Parameters(start.initial, start.transitions, start.states)
        return self._result(at, self.stopping._replace(may_lose=int(start.family != model)), {})

    def searched(self) -> Hmm[X, Theta, S]:
        search = HmmSearch(self.family, self._sample(), self.restarts, self.seed)

        def cost(found: Candidate[Parameters[Theta]]) -> float:
            at, objective = found.end, objective_of(self.em.data.model, self.criterion)
            if search.em is not self.em:
                at = self._run(at.revived(), Stopping(*COMPARING_RUN)).end
            rows = self.em.smoothed(at).counts
            stated = sum(probabilities_cost(objective, row) for row in rows)
            unearned = found.collapse.unearned(strict=True) * self.em.data.n / search.em.data.n
            return criterion_cost(objective, at.components, self.em.step(at), stated) + unearned

        if self.size is not None:
            return self._result(search.best(self.size).end.revived(), self.stopping, {})
        best, costs = choose_size(
            search, cost, self.max_states, lambda done, _: self.progress(done, self.total)
        )
        return self._result(best.end.revived(), self.stopping, costs)

    def _result(
        self, start: Parameters[Theta], stopping: Stopping, costs: dict[int, float]
    ) -> Hmm[X, Theta, S]:
        data = self.em.data
        run = self._run(
            start, stopping, lambda done, _: self.progress(self.max_states + done, self.total)
        )
        if not math.isfinite(run.history[-1]):
            raise DataError(
                f"the log-likelihood is {run.history[-1]}: some item is impossible in every state; "
                "drop the items that the family rules out, or use another family"
            )
        return Hmm(
            data.model,
            run.end.initial,
            run.end.transitions,
            tuple(run.end.components),
            run.history,
            run.converged,
            round(data.n),
            int(np.count_nonzero(~data.present)),
            self.outliers,
            FrozenMap(costs),
        )
