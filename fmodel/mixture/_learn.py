"""What the three learners share: their options, the choice of a size, and the last run of EM."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, TypeVar

from fmodel._engine import MESSAGE, objective_of, require_criterion, simplex_code, two_part_length
from fmodel.core import (
    Criterion,
    DataError,
    Family,
    LimitError,
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    message_length,
    reporter,
    show,
)
from fmodel.core._support import FrozenMap, non_negative, whole_number
from fmodel.mixture._em import NEGLIGIBLE, Climb, Expectation, Parameters, Step, climb
from fmodel.mixture._mixture import Mixture
from fmodel.mixture._search import Search, Trial

Earlier = TypeVar("Earlier")
EarlierS = TypeVar("EarlierS")
"""The items and the statistic of a start, which need not have the types of the new ones."""

MOST_COMPONENTS = 1000
_PATIENCE = 2  # the sizes that are tried past the best so far
_COMPARISON = (100, 1e-6)  # max_iter and tol of the runs over all the data that compare sizes


@dataclass(frozen=True)
class Options(Generic[Theta]):
    n_components: int | None
    criterion: Criterion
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
    def columns(self) -> tuple[str, ...]:
        """The columns that the start's thetas describe, if it knows their names."""
        return () if self.start is None else self.start.columns

    def items_to_search(self, dof: int) -> int:
        """The size of the sample, which must be able to support every component."""
        return max(self.sample_size, 5 * (dof + 1) * (self.size or 4))


def _check_start(start: Mixture[Any, Theta, Any], n_components: int | None) -> None:
    if not isinstance(start, Mixture):
        raise ParameterError(
            f"start must be an earlier Mixture, not {show(start)}; run(...) takes one from a Result"
        )
    k, weights = len(start.components), start.weights
    if n_components not in (None, k):
        raise ParameterError(f"start has {k} components, not n_components={n_components}; drop one")
    if weights.shape != (k,) or not ((weights >= 0).all() and abs(weights.sum() - 1) < 1e-6):
        raise ParameterError(
            f"start needs {k} weights, 0 or more, that sum to 1, not {show(weights.tolist())}"
        )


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
        raise DataError("there are no items, or only gaps; a mixture needs at least one item")
    if k is not None and k > distinct:
        raise DataError(
            f"{k} components need at least {k} distinct items, but the data has only {distinct}; "
            "ask for fewer components, or let the criterion choose"
        )


@dataclass(frozen=True)
class Whole(Generic[Theta, S]):
    """All the data, wherever it is."""

    new_step: Callable[[], Step[Theta]]
    """A step for one run of EM."""
    expect: Callable[[Parameters[Theta]], Expectation[S]]
    exact: Step[Theta] | None = None
    """The exact step, if the other only bounds the log-likelihood."""

    def log_likelihood(self, run: Climb[Theta]) -> float:
        return self.exact(run.end).log_likelihood if self.exact else run.history[-1]


def mixture_length(model: Family[X, Theta, S], found: Expectation[S]) -> float:
    """The nats to state the weights and the components, which have no order, and then the data."""
    k, n = len(found.sizes), sum(found.sizes)
    weights = two_part_length(*simplex_code(k), n, 0.0)
    held = (s for s, size in zip(found.statistics, found.sizes, strict=True) if size > NEGLIGIBLE)
    thetas = sum(message_length(model, s) + model.ll(s, model.mle(s)) for s in held)
    return weights + thetas - math.lgamma(k + 1) - found.log_likelihood


@dataclass(frozen=True)
class Learner(Generic[X, Theta, S]):
    """``search`` holds the data, or if ``sampled`` a sample of it; a start needs neither."""

    model: Family[X, Theta, S]
    whole: Whole[Theta, S]
    search: Search[X, Theta, S] | None
    sampled: bool
    options: Options[Theta]

    def fit(self, columns: tuple[str, ...]) -> Mixture[X, Theta, S]:
        options, report, done = self.options, reporter(self.options.progress), count(1)
        searches = 0 if options.start else 1 if options.size else options.max_components
        total = max(searches + options.max_iter, 1)
        start, costs = self._start(lambda: report(next(done), total))
        run = climb(
            self.whole.new_step(),
            start,
            options.max_iter,
            options.tol,
            lambda: report(next(done), total),
            foreign=options.start is not None and options.start.family != self.model,
        )
        log_likelihood = self.whole.log_likelihood(run)
        if not math.isfinite(log_likelihood):
            raise DataError(
                f"the log-likelihood is {log_likelihood}: some item is impossible under every "
                "component; drop the items that the family rules out, or use another family"
            )
        if next(done) <= total:
            report(total, total)
        return Mixture(
            self.model,
            run.end.weights,
            run.end.components,
            log_likelihood,
            round(run.n),
            len(run.history) - 1,
            run.converged,
            run.history,
            FrozenMap(costs),
            self._collapsed(run),
            columns,
        )

    def _collapsed(self, run: Climb[Theta]) -> tuple[int, ...]:
        """Without all the items at hand, those that hold fewer items than they have parameters."""
        if self.search is not None and not self.sampled:
            return self.search.inspector.verdict(run.end).collapsed
        sizes = enumerate((run.end.weights * run.n).tolist())
        return tuple(j for j, size in sizes if NEGLIGIBLE < size < self.model.dof - 0.5)

    def _start(self, tick: Callable[[], None]) -> tuple[Parameters[Theta], dict[int, float]]:
        """Where the last run starts, and the cost of each size that was tried."""
        search, given, size = self.search, self.options.start, self.options.size
        if given is not None:
            return _adopted(given, self.model), {}
        assert search is not None
        trial, costs = (search.best(size), {}) if size else self._choose(search, tick)
        if size:
            tick()
        return trial.end if self.sampled else trial.start, costs

    def _choose(
        self, search: Search[X, Theta, S], tick: Callable[[], None]
    ) -> tuple[Trial[Theta], dict[int, float]]:
        """Add components until that has stopped paying."""
        distinct = search.inspector.distinct
        trials, best = {1: search.best(1)}, 1
        costs = {1: self._cost(search, trials[1])}
        for k in range(2, min(self.options.max_components, distinct, MOST_COMPONENTS) + 1):
            tick()
            try:
                trials[k] = search.best(k, trials[k - 1].end)
            except DataError:  # every start collapsed
                costs[k] = math.inf
                break
            costs[k] = self._cost(search, trials[k])
            best = k if costs[k] < costs[best] else best
            if k - best == _PATIENCE:
                break
        return trials[best], costs

    def _cost(self, search: Search[X, Theta, S], trial: Trial[Theta]) -> float:
        """What the criterion charges for the trial's fit to all the data."""
        if trial.verdict.collapsed:
            return math.inf
        at, log_likelihood, n = trial.end, trial.log_likelihood, len(search.items)
        if self.sampled:
            run = climb(self.whole.new_step(), at, *_COMPARISON)
            at, log_likelihood, n = run.end, self.whole.log_likelihood(run), round(run.n)
        unearned = trial.verdict.unearned(strict=True) * n / len(search.items)
        objective = objective_of(self.model, self.options.criterion)
        if objective.what == MESSAGE:
            return mixture_length(self.model, self.whole.expect(at)) + unearned
        each = objective.price(n, math.log(n) / 2)
        return (len(at.components) - 1) * each - log_likelihood + unearned
