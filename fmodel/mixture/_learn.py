"""What the three learners share: their options, the choice of a start, and the last run of EM."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

from fmodel._engine import fit_prior, require_criterion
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
from fmodel.mixture._em import MOST_COMPONENTS, Parameters, Run, Stopping, Update
from fmodel.mixture._fitted import as_fitted
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._observations import NEGLIGIBLE, Observations
from fmodel.mixture._search import (
    Candidate,
    StartSearch,
    Ties,
    choose_size,
    criterion_cost,
    with_rare_group,
)

_ITEMS_PER_PARAMETER = 5
"""The sample that is searched grows to this size, so that it can support every component."""
_COMPARING_RUN = (100, 1e-6)
"""``max_iter`` and ``tol`` on all the data, for a size whose start was found on a sample."""
USUAL_SIZE = 4
"""The number of components that is assumed before the criterion has chosen."""

Earlier = TypeVar("Earlier")
EarlierS = TypeVar("EarlierS")
"""The items and the statistic of a start, which need not have the types of the new ones."""

RunEm: TypeAlias = Callable[[Parameters[Theta], Stopping, Progress], Run[Parameters[Theta], S]]
"""EM over all the data. The learners differ only in how this reaches the items."""


@dataclass(frozen=True)
class EmOptions(Generic[Theta, S]):
    """The options that mixtures and hidden Markov models share."""

    criterion: Criterion
    estimator: Estimator[Theta, S] | None
    max_iter: int
    tol: float
    restarts: int
    sample_size: int
    seed: int
    progress: Progress | None

    def __post_init__(self) -> None:
        for name in ("restarts", "sample_size"):
            whole_number(name, getattr(self, name))
        for name in ("max_iter", "seed"):
            whole_number(name, getattr(self, name), least=0)
        non_negative("tol", self.tol)
        require_criterion(self.criterion)
        require_estimator(self.estimator)

    def stopping(self, max_iter: int, tol: float, *, new_family: bool = False) -> Stopping:
        """A start from another family may owe its likelihood to a spread that this one forbids."""
        return Stopping(max_iter, tol, int(new_family) if self.estimator is None else max_iter)


def size_of(parts: str, asked: int | None, in_start: int | None, limit: int) -> int | None:
    """The number of "components" or of "states", unless the criterion is to choose it."""
    asked = None if asked is None else whole_number(f"n_{parts}", asked)
    if in_start is not None and asked not in (None, in_start):
        raise ParameterError(f"start has {in_start} {parts}, not n_{parts}={asked}; drop one")
    size = asked if in_start is None else in_start
    if size is not None and size > limit:
        raise LimitError(f"the limit is {limit} {parts}, not {size}; ask for fewer")
    return size


@dataclass(frozen=True)
class Options(EmOptions[Theta, S]):
    n_components: int | None
    max_components: int
    start: Mixture[Any, Theta, Any] | None
    size: int | None = field(init=False)
    """The number of components, unless the criterion is to choose it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("max_components", self.max_components)
        in_start = None if self.start is None else _size_of_start(self.start)
        size = size_of("components", self.n_components, in_start, MOST_COMPONENTS)
        object.__setattr__(self, "size", size)

    @property
    def columns(self) -> Names:
        """The columns that the start's thetas describe, if it knows their names."""
        return () if self.start is None else self.start.columns

    def items_to_search(self, dof: int) -> int:
        return max(self.sample_size, _ITEMS_PER_PARAMETER * (dof + 1) * (self.size or USUAL_SIZE))


def require_estimator(estimator: object) -> None:
    if estimator is not None and not callable(estimator):
        raise ParameterError(
            f"estimator must be a function from a statistic to a theta, not {show(estimator)}"
        )


def _size_of_start(start: object) -> int:
    if not isinstance(start, Mixture):
        raise ParameterError(
            f"start must be an earlier Mixture, not {show(start)}; run(...) takes one from a Result"
        )
    start._check()
    return len(start.components)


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
    everything: Observations[X, Theta, S] | None = None
    """All the items, if they are at hand and the search saw only a sample."""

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
        ties = self._ties(run.end, run.update.n)
        return Mixture(
            as_fitted(fit_prior(self.model, statistics)),
            run.end.weights,
            tuple(run.end.components),
            log_likelihood,
            round(run.update.n),
            iterations,
            run.converged,
            run.history,
            FrozenMap({**costs, len(run.end.weights): self._cost(run.end, run.update, ties)}),
            ties.collapsed,
            columns,
            statistics,
            skipped,
        )

    def _stopping(self, max_iter: int, tol: float) -> Stopping:
        start = self.options.start
        new_family = start is not None and start.family != self.model
        return self.options.stopping(max_iter, tol, new_family=new_family)

    def _ties(self, at: Parameters[Theta], n: float) -> Ties:
        """A sample cannot judge a small component, so one has collapsed if it has too few items."""
        if self.search is not None and not self.sampled:
            return self.search.ties_at(at)
        sizes = enumerate((at.weights * n).tolist())
        few = tuple(j for j, size in sizes if NEGLIGIBLE < size < self.model.dof - 0.5)
        if self.search is None:
            return Ties(collapsed=few)
        return Ties(self.search.ties_at(at).overshoot * n / self.search.em.data.n, collapsed=few)

    def _start(self, progress: Progress) -> tuple[Parameters[Theta], dict[int, float]]:
        """Where the last run starts, and the cost of each size that was tried."""
        options = self.options
        if options.start is not None:
            return _adopted(options.start, self.model), {}
        assert self.search is not None
        if not options.size:
            most = min(options.max_components, len(self.search.em.data.items), MOST_COMPONENTS)
            return choose_size(self.search, self._judged, most, progress)
        found = self.search.best(options.size)
        progress(1, 1)
        return self._with_rare_groups(found.end) if self.sampled else found.start, {}

    def _judged(self, found: Candidate[Parameters[Theta]]) -> tuple[float, Parameters[Theta]]:
        assert self.search is not None
        if not self.sampled:
            return self._cost(found.end, self.search.em.step(found.end), found.ties), found.start
        run = self._comparing_run(self._with_rare_groups(found.end))
        return self._cost(run.end, run.update, self._ties(run.end, run.update.n)), run.end

    def _comparing_run(self, start: Parameters[Theta]) -> Run[Parameters[Theta], S]:
        return self.run_em(start, self._stopping(*_COMPARING_RUN), reporter(None))

    def _with_rare_groups(self, at: Parameters[Theta]) -> Parameters[Theta]:
        """The best fit to all the data, as components move to groups that the sample missed."""
        data, seed, latest, runs = self.everything, self.options.seed, at, []
        for _ in range(len(at.weights) - 1):
            if data is None or (moved := with_rare_group(data, latest, seed)) is None:
                break
            runs.append(self._comparing_run(moved))
            latest = runs[-1].end
        if not runs:
            return at
        return max([self._comparing_run(at), *runs], key=lambda run: run.history[-1]).end

    def _cost(self, at: Parameters[Theta], update: Update[Any, S], ties: Ties) -> float:
        """What the criterion charges for a fit to all the data."""
        counts, criterion = [update.better.weights * update.n], self.options.criterion
        return criterion_cost(self.model, criterion, at.components, update, counts) + ties.total
