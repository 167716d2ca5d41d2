"""What the three learners share: their options, the choice of a start, and the last run of EM."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from fmodel._engine import fit_prior, objective_of, require_criterion
from fmodel.core import (
    Criterion,
    DataError,
    Estimator,
    Family,
    LimitError,
    Names,
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    reporter,
    show,
)
from fmodel.core._support import FrozenMap, non_negative, whole_number
from fmodel.mixture._constants import (
    COMPARING_RUN,
    ITEMS_PER_PARAMETER,
    MOST_COMPONENTS,
    NEGLIGIBLE,
    USUAL_SIZE,
)
from fmodel.mixture._em import Parameters, Run, Stopping
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._search import (
    Candidate,
    StartSearch,
    choose_size,
    criterion_cost,
    probabilities_cost,
)

Earlier = TypeVar("Earlier")
EarlierS = TypeVar("EarlierS")
"""The items and the statistic of a start, which need not have the types of the new ones."""

RunEm: TypeAlias = Callable[[Parameters[Theta], Stopping, Progress], Run[Parameters[Theta], S]]
"""EM over all the data. The learners differ only in how this reaches the items."""


@dataclass(frozen=True)
class Options(Generic[Theta, S]):
    n_components: int | None
    criterion: Criterion
    estimator: Estimator[Theta, S] | None
    start: Mixture[Any, Theta, Any] | None
    max_iter: int
    tol: float
    max_components: int
    restarts: int
    sample_size: int
    seed: int
    progress: Progress | None

    def __post_init__(self) -> None:
        for name in ("max_components", "restarts", "sample_size"):
            whole_number(name, getattr(self, name))
        for name in ("max_iter", "seed"):
            whole_number(name, getattr(self, name), least=0)
        non_negative("tol", self.tol)
        require_criterion(self.criterion)
        require_estimator(self.estimator)
        if self.n_components is not None:
            whole_number("n_components", self.n_components)
        if self.start is not None:
            _check_start(self.start, self.n_components)
        if (k := self.size or 0) > MOST_COMPONENTS:
            raise LimitError(f"the limit is {MOST_COMPONENTS} components, not {k}; ask for fewer")

    @property
    def size(self) -> int | None:
        """The number of components, unless the criterion is to choose it."""
        return self.n_components if self.start is None else len(self.start.components)

    @property
    def columns(self) -> Names:
        """The columns that the start's thetas describe, if it knows their names."""
        return () if self.start is None else self.start.columns

    def items_to_search(self, dof: int) -> int:
        return max(self.sample_size, ITEMS_PER_PARAMETER * (dof + 1) * (self.size or USUAL_SIZE))


def require_estimator(estimator: object) -> None:
    if estimator is not None and not callable(estimator):
        raise ParameterError(
            f"estimator must be a function from a statistic to a theta, not {show(estimator)}"
        )


def _check_start(start: Mixture[Any, Theta, Any], n_components: int | None) -> None:
    if not isinstance(start, Mixture):
        raise ParameterError(
            f"start must be an earlier Mixture, not {show(start)}; run(...) takes one from a Result"
        )
    if n_components not in (None, k := len(start.components)):
        raise ParameterError(f"start has {k} components, not n_components={n_components}; drop one")
    start._check()


def _adopted(start: Mixture[Any, Theta, Any], model: Family[X, Theta, S]) -> Parameters[Theta]:
    """The start's parameters, which another family may use if it has the same kind of theta."""
    if type(start.family) is not type(model):
        try:
            model.ll(model.ss([]), start.components[0])
        except (AttributeError, TypeError, DataError) as error:
            raise ParameterError(
                f"start is a mixture of {start.family}, whose thetas {model} cannot read; "
                "use one family for both, or drop start"
            ) from error
    return Parameters(start.weights, start.components)


def require_room(k: int | None, distinct: int) -> None:
    """``distinct`` is the number of distinct items, counted up to k at least."""
    if distinct == 0:
        raise DataError(
            "there are no items, or only missing values and weights of 0; "
            "a mixture needs at least one item"
        )
    if k is not None and k > distinct:
        raise DataError(
            f"{k} components need at least {k} distinct items, but the data has only {distinct}; "
            "ask for fewer components, or let the criterion choose"
        )


@dataclass(frozen=True)
class Learner(Generic[X, Theta, S]):
    """``search`` holds the data, or if ``sampled`` a sample of it; a start needs neither."""

    model: Family[X, Theta, S]
    run_em: RunEm[Theta, S]
    search: StartSearch[Parameters[Theta], Theta, S] | None
    sampled: bool
    options: Options[Theta, S]

    def fit(self, columns: Names, skipped: int) -> Mixture[X, Theta, S]:
        options, progress = self.options, reporter(self.options.progress)
        searches = 0 if options.start else 1 if options.size else options.max_components
        total = max(searches + options.max_iter, 1)
        start, costs = self._start(lambda done, _: progress(done, total))
        stopping = self._stopping(options.max_iter, options.tol)
        run = self.run_em(start, stopping, lambda done, _: progress(searches + done, total))
        log_likelihood, iterations = run.update.log_likelihood, len(run.history) - 1
        if not math.isfinite(log_likelihood):
            raise DataError(
                f"the log-likelihood is {log_likelihood}: some item is impossible under every "
                "component; drop the items that the family rules out, or use another family"
            )
        if iterations < options.max_iter or not (iterations or options.n_components):
            progress(total, total)
        statistics = tuple(run.update.statistics())
        return Mixture(
            fit_prior(self.model, statistics),
            run.end.weights,
            tuple(run.end.components),
            log_likelihood,
            round(run.update.n),
            iterations,
            run.converged,
            run.history,
            FrozenMap(costs),
            self._collapsed(run),
            columns,
            statistics,
            skipped,
        )

    def _stopping(self, max_iter: int, tol: float) -> Stopping:
        """Another family's start may owe its likelihood to a spread that this one forbids."""
        start = self.options.start
        foreign = start is not None and start.family != self.model
        return Stopping(max_iter, tol, int(foreign) if self.options.estimator is None else max_iter)

    def _collapsed(self, run: Run[Parameters[Theta], S]) -> tuple[int, ...]:
        """Without all the items at hand, those that hold fewer items than they have parameters."""
        if self.search is not None and not self.sampled:
            return self.search.collapse_at(run.end).components
        n = max(run.update.n, 0 if self.search is None else self.search.em.data.n)
        sizes = enumerate((run.end.weights * n).tolist())
        return tuple(j for j, size in sizes if NEGLIGIBLE < size < self.model.dof - 0.5)

    def _start(self, progress: Progress) -> tuple[Parameters[Theta], dict[int, float]]:
        """Where the last run starts, and the cost of each size that was tried."""
        options = self.options
        if options.start is not None:
            return _adopted(options.start, self.model), {}
        assert self.search is not None
        if options.size:
            found, costs = self.search.best(options.size), dict[int, float]()
            progress(1, 1)
        else:
            found, costs = choose_size(self.search, self._cost, options.max_components, progress)
        return found.end if self.sampled else found.start, costs

    def _cost(self, found: Candidate[Parameters[Theta]]) -> float:
        """What the criterion charges for the candidate's fit to all the data."""
        assert self.search is not None
        objective, em = objective_of(self.model, self.options.criterion), self.search.em
        if self.sampled:
            run = self.run_em(found.end, self._stopping(*COMPARING_RUN), reporter(None))
            at, update = run.end, run.update
        else:
            at, update = found.end, em.step(found.end)
        stated = probabilities_cost(objective, update.better.weights * update.n)
        unearned = found.collapse.unearned(strict=True) * update.n / em.data.n
        return criterion_cost(objective, at.components, update, stated) + unearned
