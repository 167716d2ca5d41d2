"""What the searches share: a series, a calibrated model, and what a segmentation costs."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, islice
from typing import Generic, TypeAlias, cast

import numpy as np

from fmodel._engine import (
    COST,
    EVIDENCE,
    Objective,
    Path,
    choose_path,
    fit_prior,
    growing_costs,
    objective_of,
    rows_of,
    stack_of,
    statistics_of,
)
from fmodel.changepoint._limits import numpy_seconds
from fmodel.changepoint._pruning import slack_of
from fmodel.changepoint._result import Segment, Segmentation
from fmodel.changepoint._series import Series, checked_min_size, series_of, unusable_cost
from fmodel.core import (
    Batch,
    Bic,
    Criterion,
    DataError,
    Estimable,
    Estimator,
    Evidence,
    Fitted,
    Floats,
    Hierarchical,
    Progress,
    S,
    Theta,
    X,
    calibrate,
    reporter,
    require_capability,
)
from fmodel.core._support import require_functions, whole_number

_SEARCHES = 5  # the most; each finds changes that are finer than those before
_LONG = 10**5  # items
_UNBOUNDED = (
    "the model's likelihood at its mle must be a finite number. If tied values have no spread, "
    "give mle a floor or raise min_size; write 0 * log(0) with fmodel.models.xlogy"
)


@dataclass(frozen=True, eq=False)
class Problem(Generic[X, Theta, S]):
    """Minimise the sum of the segments' ``cost``, plus ``penalty`` for each change."""

    series: Series[X]
    objective: Objective[X, Theta, S]
    penalty: float
    changes: int | None
    min_size: int
    estimator: Estimator[Theta, S]
    """It gives the thetas that are reported, and has no say in the search."""
    sweeps: int
    """About how many sweeps the search will make, which decides whether compiling pays."""
    path: Path[Theta, S]
    fits_prior: bool
    """Whether the prior is to be fitted to the segments. One that the caller fixed stays."""
    _fitted: dict[tuple[int, int], tuple[Segment[Theta, S], float]] = field(default_factory=dict)
    """The segments so far, with their costs. Those along a path of penalties are much the same."""

    @property
    def model(self) -> Estimable[X, Theta, S]:
        return self.objective.model

    @cached_property
    def slack(self) -> float:
        """See ``_pruning``. It is ``inf`` if no candidate may be forgotten."""
        return slack_of(self.objective, self.series.counted, self.path.form, self.min_size)

    def cost(self, s: S, start: int, stop: int) -> float:
        """The cost of the segment between two cuts, from its statistic."""
        cost = self.objective.cost(s)
        if not cost > -math.inf:
            a, b = map(self.series.position, (start, stop))
            raise unusable_cost(cost, a, b, _UNBOUNDED)
        return cost

    def fault(self, start: int, stop: int) -> DataError:
        """The error for a float form's cost that is no number. The exact cost is tried first."""
        a, b = map(self.series.position, (start, stop))
        self.cost(self.model.ss(self.series.items[a:b]), start, stop)
        cure = "doubles cannot hold its sums, so centre or rescale the data, or raise min_size"
        return unusable_cost(math.nan, a, b, cure)

    def heads(self, start: int, stop: int) -> Floats:
        """``cost(start, cut)`` for each cut from ``start`` to ``stop``; ``inf`` if too short."""
        return self._growing(range(start, stop))

    def tails(self, start: int, stop: int) -> Floats:
        """``cost(cut, stop)`` for the same cuts."""
        return self._growing(range(stop - 1, start - 1, -1))[::-1]

    def _growing(self, order: range) -> Floats:
        """Entry i is the cost of the first i items of ``order``, less a sum over those items."""
        form, least, objective = self.path.form, self.min_size, self.objective
        if form is None:
            xs, costs = self.series.counted, np.empty(len(order) + 1)
            singles = (xs[i : i + 1] for i in order)
            stats = accumulate(singles, self.model.add_ss, initial=self.model.ss(xs[:0]))
            costs[least:] = list(map(objective.cost, islice(stats, least, None)))
        else:
            costs = growing_costs(form, self.path.packed, order, objective.what, least)
        costs[:least] = math.inf
        for size in np.flatnonzero(~(costs > -math.inf))[:1].tolist():
            start = min(order[:size])
            raise self.fault(start, start + size)
        return costs

    def solved_by(
        self, search: "Search[X, Theta, S]", progress: Progress
    ) -> Segmentation[Theta, S]:
        """Search under a prior that is fitted to the segments, until their number settles."""
        if not self.fits_prior:
            return self.solved(search(self, progress))
        cuts = [] if self._seems_uncut() else self.clear_cuts(search)
        for turn in range(_SEARCHES):
            problem = self.fitted_to(cuts)
            before, cuts = cuts, search(problem, reporter(None if turn else progress))
            if len(cuts) == len(before) or not cuts:
                break
        return problem.solved(cuts)

    def _seems_uncut(self) -> bool:
        """Whether a long series gains nothing from one cut, so that a first search may be saved."""
        if self.series.n < _LONG or self.path.form is None:
            return False
        costs = stack_of(self.path.form, None).cuts(Evidence())
        return bool(costs.min() + self.penalty > costs[0])

    def clear_cuts(self, search: "Search[X, Theta, S]") -> list[int]:
        """Those under ``Bic()``, which are quick to find; or none if its costs are unbounded."""
        objective, n = objective_of(self.model, Bic()), self.series.n
        least = max(self.min_size, min(objective.min_size, n // (1 + (self.changes or 0))))
        penalty = objective.price(n, math.log(n))
        problem = replace(self, objective=objective, penalty=penalty, min_size=least)
        with suppress(DataError):
            return search(problem, reporter(None))
        return []

    def fitted_to(self, cuts: Sequence[int]) -> "Problem[X, Theta, S]":
        """The same problem, with the prior fitted to the segments between these cuts."""
        if not cuts:
            return self
        spans = self.series.spans(cuts)
        parts = statistics_of(self.model, self.path.form, self.series.items, spans)
        if (model := fit_prior(self.model, parts)) == self.model:
            return self
        objective = replace(self.objective, model=model)
        path = _path(self.series, objective, self.sweeps)
        return replace(self, objective=objective, path=path, _fitted={})

    def solved(self, cuts: Sequence[int]) -> Segmentation[Theta, S]:
        """The segmentation at these cuts. Estimates and costs come from the model's statistic."""
        series, spans = self.series, self.series.spans(cuts)
        new = [span for span in spans if span not in self._fitted]
        found = statistics_of(self.model, self.path.form, series.items, new)
        for (a, b), s in zip(new, found, strict=True):
            cost = self.cost(s, series.cut(a), series.cut(b))
            self._fitted[a, b] = Segment(a, b, self.estimator(s), s), cost
        segments, costs = zip(*map(self._fitted.__getitem__, spans), strict=True)
        if sum(costs) == math.inf:
            raise no_finite_cost()
        total = math.fsum([*costs, self.penalty * len(cuts), self.objective.first_price(series.n)])
        # Costs other than the likelihood charge for a part's parameters, much as Bic() does.
        charged = 0.0 if self.objective.what == COST else self.model.dof * math.log(series.n) / 2
        return Segmentation(
            segments,
            total,
            cast("Fitted[object, Theta, S]", self.model),
            self.min_size,
            series.index,
            skipped=series.skipped,
            _names=series.names,
            _price=self.penalty + charged if self.changes is None else 0.0,
        )


Search: TypeAlias = Callable[[Problem[X, Theta, S], Progress], list[int]]


def no_finite_cost() -> DataError:
    return DataError(
        "every segmentation that was tried has an infinite cost; check that the model can give "
        "this data, and that its scale is near the data's"
    )


def _path(series: Series[X], objective: Objective[X, Theta, S], sweeps: int) -> Path[Theta, S]:
    """The path to take. Its float form has only the items that are not skipped."""
    model = objective.model
    path = choose_path(model, series.items, objective.what, partial(numpy_seconds, sweeps))
    if path.form is None:
        model.ss(series.items)  # so that a bad item is named by its place in the whole
    if path.form is None or series.kept is None:
        return path
    packed = path.packed and path.packed._replace(items=path.packed.items[series.kept])
    return Path(rows_of(path.form, series.kept), packed)


def problem_of(
    learner: str,
    data: Batch[X],
    model: Estimable[X, Theta, S],
    criterion: Criterion,
    changes: int | None,
    min_size: int | None,
    index: Batch[object] | None,
    estimator: Estimator[Theta, S] | None = None,
    sweeps: int = 1,
) -> Problem[X, Theta, S]:
    """Check a learner's arguments, and calibrate the model on the data.

    ``sweeps`` is 0 for a search that only costs stretches as they grow.
    """
    require_capability(model, Estimable, learner)
    require_functions(estimator=estimator)
    series = series_of(data, model, index)
    n, objective = series.n, objective_of(calibrate(model, series.items), criterion)
    penalty = objective.price(n, math.log(n))
    changes = None if changes is None else whole_number("changes", changes, least=0)
    if min_size is None:  # on a very short series, as much of the default as there is room for
        room = max(n // (1 + (changes or 0)), model.dof, 1)
        min_size = min(objective.min_size, room)
    min_size = checked_min_size(min_size, n, changes)
    sweeps *= 1 if changes is None else max(changes - 1, 0)
    estimator, path = estimator or objective.model.mle, _path(series, objective, sweeps)
    fits = (
        objective.what == EVIDENCE and isinstance(model, Hierarchical) and objective.model != model
    )
    return Problem(series, objective, penalty, changes, min_size, estimator, sweeps, path, fits)
