"""What every learner by EM does: choose a size and a start, and make a last run on all data."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias

import numpy as np

from fmodel._engine import (
    COST,
    EVIDENCE,
    MESSAGE,
    objective_of,
    own_prior,
    require_criterion,
    simplex_code,
    two_part_length,
)
from fmodel.core import (
    Criterion,
    DataError,
    Estimator,
    Family,
    Floats,
    LimitError,
    ParameterError,
    Progress,
    S,
    Theta,
    X,
    reporter,
    show,
    width_of,
)
from fmodel.core._batches import warn_of_lost_cells
from fmodel.core._support import FrozenMap, non_negative, require_functions, whole_number
from fmodel.mixture._em import NEGLIGIBLE, Em, Parameters, Run, Stopping, Update, require_thetas
from fmodel.mixture._fitted import EmResult
from fmodel.mixture._search import COLLAPSES, Candidate, Search
from fmodel.mixture._ties import Ties

NO_ITEMS = "there are no items, or only missing values and weights of 0; pass at least one item"
_PATIENCE = 2
"""How many sizes are tried past the best so far."""

RunEm: TypeAlias = Callable[
    [Parameters[Theta], Stopping, Progress | None], Run[Parameters[Theta], S]
]
"""EM over all the data. The learners differ in how this reaches the items."""


@dataclass(frozen=True)
class Options(Generic[Theta, S]):
    """The arguments of a learner whose result is of this ``kind``."""

    kind: type[EmResult[Any, Any, Any]]
    criterion: Criterion
    estimator: Estimator[Theta, S] | None
    max_iter: int
    tol: float
    restarts: int
    sample_size: int
    seed: int
    progress: Progress | None
    asked: int | None
    most: int
    start: EmResult[Any, Theta, Any] | None

    def __post_init__(self) -> None:
        for name in ("restarts", "sample_size"):
            whole_number(name, getattr(self, name))
        for name in ("max_iter", "seed"):
            whole_number(name, getattr(self, name), least=0)
        non_negative("tol", self.tol)
        require_criterion(self.criterion)
        require_functions(estimator=self.estimator)
        if not isinstance(self.start, self.kind | None):
            raise ParameterError(
                f"start must be an earlier {self.kind.__name__}, not {show(self.start)}; "
                "run(...) takes one from a Result"
            )
        if self.start is not None:
            self.start._check()
        parts, limit = f"{self.kind._PART}s", self.kind._MOST_PARTS
        asked, size = self.asked, self.size
        whole_number(f"max_{parts}", self.most)
        if asked is not None and whole_number(f"n_{parts}", asked) != size:
            raise ParameterError(f"start has {size} {parts}, not n_{parts}={asked}; drop one")
        if size is not None and size > limit:
            raise LimitError(f"the limit is {limit} {parts}, not {size}; ask for fewer")

    @property
    def size(self) -> int | None:
        """The number of components, unless the criterion is to choose it."""
        return self.asked if self.start is None else len(self.start._parameters.weights)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the start's thetas describe, if it knows their names."""
        return () if self.start is None else self.start.columns


def require_items(em: Em[X, Theta, S]) -> None:
    """It also warns if many rows are dropped for a missing cell."""
    if not em.n:
        raise DataError(NO_ITEMS)
    for part in em.factors:
        warn_of_lost_cells(part.items, width_of(part.model), ~part.present)


@dataclass(frozen=True)
class Learner(Generic[X, Theta, S]):
    """``search`` holds the data, or if ``sampled`` a sample of it; a start needs neither."""

    model: Family[X, Theta, S]
    run_em: RunEm[Theta, S]
    search: Search[X, Theta, S] | None
    sampled: bool
    options: Options[Theta, S]
    rare_group: Callable[[Parameters[Theta]], tuple[float, Theta] | None] = lambda at: None
    """The weight and the theta of some items that a fit does not suit, among all the data."""
    comparing: tuple[int, float] = 100, 1e-6
    """``max_iter`` and ``tol`` on all the data, for a start that was found on a sample."""

    def fit(self) -> tuple[Run[Parameters[Theta], S], Mapping[int, float], tuple[int, ...]]:
        """The last run, the cost of each size that was tried, and the collapsed components."""
        options, progress = self.options, reporter(self.options.progress)
        searches = 0 if options.start else 1 if options.size else options.most
        total = max(searches + options.max_iter, 1)
        start, costs = self._start(lambda done: progress(done, total))
        stopping = self._stopping(options.max_iter, options.tol)
        run = self.run_em(start, stopping, lambda done, _: progress(searches + done, total))
        log_likelihood, iterations = run.update.log_likelihood, len(run.history) - 1
        if not math.isfinite(log_likelihood):
            raise DataError(
                f"the log-likelihood is {log_likelihood}: some item is impossible under every "
                f"{options.kind._PART}; drop what the family rules out, or use another family"
            )
        if iterations < options.max_iter or not (iterations or options.asked):
            progress(total, total)
        ties = self._ties(run)
        costs[len(start.weights)] = self._cost(run.end, run.update) + ties.total
        return run, FrozenMap(costs), ties.collapsed

    def _stopping(self, max_iter: int, tol: float) -> Stopping:
        """A start from another family may owe its likelihood to a spread that this one forbids."""
        start = self.options.start
        new_family = start is not None and start.family != self.model
        return Stopping(max_iter, tol, max_iter if self.options.estimator else int(new_family))

    def _start(self, report: Callable[[int], None]) -> tuple[Parameters[Theta], dict[int, float]]:
        """Where the last run starts, and the cost of each size that was tried.

        Components are added until that has stopped paying.
        """
        options, search = self.options, self.search
        if options.start is not None:
            at = options.start._parameters
            require_thetas(self.model, at.components, "start has", "use one family for both")
            return at, {}
        assert search is not None
        if options.size:
            found = search.best(options.size)
            report(1)
            return self._resumed(search, found), {}
        found, best = search.best(1), 1
        cost, start = self._judged(search, found)
        costs, room = {1: cost}, int((search.em.weights > 0).sum())
        for k in range(2, min(options.most, options.kind._MOST_PARTS, room) + 1):
            report(k - 1)
            try:
                found = search.best(k, found.end)
            except DataError:  # every start collapsed
                costs[k] = math.inf
                break
            costs[k], own = (
                (math.inf, start) if found.ties.collapsed else self._judged(search, found)
            )
            if costs[k] < costs[best]:
                best, start = k, own
            if k - best == _PATIENCE:
                break
        return start, costs

    def _judged(
        self, search: Search[X, Theta, S], found: Candidate[Theta]
    ) -> tuple[float, Parameters[Theta]]:
        """A fit's cost on all the data, and where the last run should start if it is chosen."""
        start = self._resumed(search, found)
        if not self.sampled:
            return self._cost(found.end, search.em.step(found.end)) + found.ties.total, start
        run = self._compared(start)
        return self._cost(run.end, run.update) + self._ties(run).total, run.end.blurred()

    def _compared(self, start: Parameters[Theta]) -> Run[Parameters[Theta], S]:
        return self.run_em(start.blurred(), self._stopping(*self.comparing), None)

    def _resumed(self, search: Search[X, Theta, S], found: Candidate[Theta]) -> Parameters[Theta]:
        """The start for all the data. Components may move to groups that a sample missed."""
        order = search.order(found.end)
        if not self.sampled:
            return found.start.only(order)
        latest = at = found.end.only(order)
        runs: list[Run[Parameters[Theta], S]] = []
        with suppress(*COLLAPSES):
            while len(runs) < len(order) - 1 and (group := self.rare_group(latest)):
                old = (j for j in search.least_missed(latest) if j < len(order) - len(runs))
                kept = np.delete(range(len(order)), next(old)).tolist()
                runs.append(self._compared(latest.only(kept).plus(*group)))
                latest = runs[-1].end
        if runs:
            at = max([self._compared(at), *runs], key=lambda run: run.history[-1]).end
        return at.blurred()

    def _ties(self, run: Run[Parameters[Theta], S]) -> Ties:
        """A sample cannot judge a small component, so one has collapsed if it has too few items."""
        search, n = self.search, run.update.n
        if search is not None and not self.sampled:
            return search.ties.of(run.end)
        sizes = enumerate((run.end.weights * n).tolist())
        few = tuple(j for j, size in sizes if NEGLIGIBLE < size < self.model.dof - 0.5)
        overshoot = search.ties.of(run.end).overshoot * n / search.em.n if search else 0.0
        return Ties(overshoot, collapsed=few)

    def _cost(self, at: Parameters[Theta], update: Update[Parameters[Theta], S]) -> float:
        """What the criterion charges for a fit.

        A message length or an evidence comes from each component's expected statistic, as if that
        had been observed, and is then corrected by the likelihood of what really was (Cheeseman and
        Stutz). Both are lower by ``ln k!``, since components have no order.
        """
        model, objective = self.model, objective_of(self.model, self.options.criterion)
        k, n, moves = len(at.weights), max(round(update.n), 1), update.better.moves
        counts = [update.better.weights * update.n] if moves is None else moves
        stated = sum(_probabilities_cost(objective.what, row) for row in counts)
        prices = objective.first_price(n)
        prices += (k - 1) * objective.price(n, stated / (k - 1)) if k > 1 else 0.0
        if objective.what == COST:
            return prices - update.log_likelihood
        centres = objective.what == EVIDENCE and k > 1
        parts = sum(
            (own_prior(model, s)[1] if centres else objective.cost(s)) + model.ll(s, theta)
            for s, theta in zip(update.statistics(), at.components, strict=True)
            if s != model.ss([])
        )
        return prices + parts - math.lgamma(k + 1) - update.log_likelihood


def _probabilities_cost(what: int, counts: Floats) -> float:
    """The nats to state probabilities that are estimated from these expected counts.

    Their prior is Jeffreys' for a message length, and uniform for the evidence.
    """
    k, n = len(counts), float(counts.sum())
    if what == COST:
        return (k - 1) / 2 * math.log(max(n, 1))
    if what == MESSAGE:
        return two_part_length(*simplex_code(k), n, 0.0)
    seen = [count for count in counts.tolist() if count > 0]
    gains = sum(count * (math.log(count) - math.log(n)) - math.lgamma(count + 1) for count in seen)
    return max(math.lgamma(n + k) - math.lgamma(k) + gains, 0.0)
