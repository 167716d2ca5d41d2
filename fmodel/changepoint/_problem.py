"""What the searches share: a series, a calibrated model, and what a segmentation costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

from fmodel._engine import (
    COST,
    MESSAGE,
    Objective,
    PackedForm,
    choose_path,
    objective_of,
)
from fmodel.changepoint._result import Segment, Segmentation
from fmodel.changepoint._series import Series, checked_min_size, series_of, unusable_cost
from fmodel.core import (
    Batch,
    Criterion,
    DataError,
    Estimable,
    S,
    Theta,
    X,
    calibrate,
    require_capability,
)
from fmodel.core._support import whole_number

_SECONDS = 4e-6  # roughly, for the plain cost of a segment, over the square of its state's width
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
    linear: bool
    """Whether the plain search costs a few segments an item, and not all of them."""

    @property
    def model(self) -> Estimable[X, Theta, S]:
        return self.objective.model

    @cached_property
    def packed(self) -> PackedForm | None:
        """The items that are not gaps as kernels take them, or None for the plain search."""
        series = self.series
        segments = series.n * (8 if self.linear else series.n * (1 + (self.changes or 0)) / 2)
        what = self.objective.what
        path = choose_path(
            self.model, series.items, what, lambda form: segments * _SECONDS * form.width**2
        )
        if path.form is None:
            self.model.ss(series.items)  # so that a bad item is named by its place in the whole
        packed = path.packed if what in (COST, MESSAGE) else None
        if packed is None or series.kept is None:
            return packed
        return packed._replace(items=packed.items[series.kept])

    def cost(self, s: S, start: int, stop: int) -> float:
        """The cost of the segment between two cuts, from its statistic."""
        cost = self.objective.cost(s)
        if not cost > -math.inf:
            a, b = map(self.series.position, (start, stop))
            raise unusable_cost(cost, a, b, _UNBOUNDED)
        return cost

    def fault(self, start: int, stop: int) -> DataError:
        """The error for a compiled cost that is no number. The exact cost has the first word."""
        a, b = map(self.series.position, (start, stop))
        self.cost(self.model.ss(self.series.items[a:b]), start, stop)
        cure = "doubles cannot hold its sums, so centre or rescale the data, or raise min_size"
        return unusable_cost(math.nan, a, b, cure)

    def solved(self, cuts: Sequence[int]) -> Segmentation[Theta, S]:
        """The segmentation at these cuts. Estimates and costs come from the model's statistic."""
        segments, costs = [], [self.penalty * len(cuts)]
        ends = zip([0, *cuts], [*cuts, self.series.n], self.series.spans(cuts), strict=True)
        for start, stop, (a, b) in ends:
            s = self.model.ss(self.series.items[a:b])
            segments.append(Segment(a, b, self.model.mle(s), s))
            costs.append(self.cost(s, start, stop))
        if sum(costs) == math.inf:
            raise no_finite_cost()
        return Segmentation(
            tuple(segments), math.fsum(costs), self.model, self.min_size, self.series.index
        )


def no_finite_cost() -> DataError:
    return DataError(
        "every segmentation that was tried has an infinite cost; check that the model can give "
        "this data, and that its scale is near the data's"
    )


def problem_of(
    learner: str,
    data: Batch[X],
    model: Estimable[X, Theta, S],
    criterion: Criterion,
    changes: int | None,
    min_size: int | None,
    index: Batch[object] | None,
    *,
    linear: bool = False,
) -> Problem[X, Theta, S]:
    """Check a learner's arguments, and calibrate the model on the data."""
    require_capability(model, Estimable, learner)
    series = series_of(data, model, index)
    n, objective = series.n, objective_of(calibrate(model, series.items), criterion)
    penalty = objective.price(n, math.log(n))
    changes = None if changes is None else whole_number("changes", changes, least=0)
    if min_size is None:  # on a very short series, as much of the default as there is room for
        room = max(n // (1 + (changes or 0)), model.dof, 1)
        min_size = min(objective.min_size, room)
    min_size = checked_min_size(min_size, n, changes)
    return Problem(series, objective, penalty, changes, min_size, linear)
