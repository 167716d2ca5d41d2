"""How good predictions are, judged without a single negative example."""

from collections.abc import Callable, Sized
from dataclasses import dataclass
from functools import partial
from typing import SupportsFloat, TypeVar

import numpy as np

from fmodel.core import Batch, DataError, Floats, fallible, show
from fmodel.core._batches import as_items, is_gap
from fmodel.core._display import Report
from fmodel.core._support import proper_fraction
from fmodel.pu._prior import Proportion, as_prior, confidence_bound
from fmodel.pu._rules import Prior, RuleSet, noted

T = TypeVar("T", bound=Sized)


@dataclass(frozen=True)
class Evaluation(Report):
    """Estimates about everyone, each with an interval.

    The intervals take the prior as known, unless ``notes`` says that they span a range of priors.

    >>> from fmodel import run
    >>> result = run(evaluate(lambda xs: [x > 0 for x in xs], [1] * 50, [0, 1] * 50, prior=0.5))
    >>> result.recall, round(result.recall_interval[0], 2)
    (1.0, 0.93)
    """

    precision: float
    recall: float
    error: float
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]
    error_interval: tuple[float, float]
    level: float
    notes: tuple[str, ...] = ()

    def _title(self) -> str:
        return ""

    def _notes(self) -> list[str]:
        return noted(self.notes)

    def _table(self) -> tuple[list[str], list[list[str]]]:
        measures = {
            "precision": (self.precision, *self.precision_interval),
            "recall": (self.recall, *self.recall_interval),
            "error": (self.error, *self.error_interval),
        }
        lines = [[name, f"{x:.3f}", f"{a:.3f} to {b:.3f}"] for name, (x, a, b) in measures.items()]
        return ["measure", "estimate", f"{100 * self.level:g}% interval"], lines


@fallible
def evaluate(
    predict: Callable[[T], Batch[object]],
    positives: T,
    unlabeled: T,
    *,
    prior: SupportsFloat,
    level: float = 0.95,
) -> Evaluation:
    """The precision, recall and error of any predictions, from held-out rows.

    With p and u the shares of the positives and of the unlabeled rows that are predicted positive::

        recall = p        precision = prior·p/u        error = u + prior·(1 − 2p)

    ``unlabeled`` is a sample of everyone, and the positives must be typical of all positives.
    ``prior`` is a number or a ``Prior``. If the data did not fix it, the intervals span its
    plausible range; they also do so for ``rules.predict`` with ``prior=rules.prior``.

    >>> from fmodel import run
    >>> def old(ages): return [age >= 60 for age in ages]
    >>> print(run(evaluate(old, range(50, 100), range(100), prior=0.5)))
    measure    estimate  95% interval
    precision     1.000  0.738 to 1.000
    recall        0.800  0.664 to 0.899
    error         0.100  0.000 to 0.275
    """
    pi, tail = as_prior(prior), (1 - proper_fraction("level", level)) / 2
    p, u = _predicted(predict, positives, "positives"), _predicted(predict, unlabeled, "unlabeled")

    def interval(f: Callable[[Floats, Floats], Floats]) -> tuple[float, float]:
        return confidence_bound(f, p, u, tail), confidence_bound(f, p, u, 1 - tail)

    def spanning(f: Callable[[float, Floats, Floats], Floats]) -> tuple[float, float]:
        lows, highs = zip(*(interval(partial(f, x)) for x in plausible or (pi,)), strict=True)
        return min(lows), max(highs)

    estimated = _estimated(predict, prior)
    plausible = None if estimated.lower is None else (estimated.lower, estimated.upper)
    precisions = spanning(lambda prior, p, u: prior * p / u)
    low, high = spanning(lambda prior, p, u: 1 - u - prior * (1 - 2 * p))
    notes = {
        _TOO_HIGH.format(pi): precisions[0] == 1,
        _NONE: p.hits + u.hits == 0,
        _UNFIXED.format(*plausible or (pi, pi)): plausible is not None,
        _ASSUMED: plausible is None and estimated.estimate < estimated.upper,
    }
    return Evaluation(
        precision=min(1.0, pi * p.value / u.value) if u.hits else float(p.hits > 0),
        recall=p.value,
        error=min(1.0, max(0.0, u.value + pi * (1 - 2 * p.value))),
        precision_interval=precisions,
        recall_interval=interval(lambda p, _: p),
        error_interval=(1 - high, 1 - low),
        level=float(level),
        notes=tuple(note for note, applies in notes.items() if applies),
    )


def _estimated(predict: object, prior: SupportsFloat) -> Prior:
    """The prior with its bounds, if it has any."""
    rules = getattr(predict, "__self__", None)
    if isinstance(rules, RuleSet) and rules.prior == prior:
        return Prior(rules.prior, rules.prior_upper, lower=rules.prior_lower)
    return prior if isinstance(prior, Prior) else Prior(float(prior), float(prior))


_ASSUMED = (
    "the precision is at most this, since the estimated prior assumes that the surest group holds "
    "no negatives"
)
_TOO_HIGH = (
    "a prior of {:.3g} puts more positives among the predicted rows than there are rows: it is too "
    "high, or the rows were not held out, or `unlabeled` is not a sample of everyone"
)
_UNFIXED = (
    "the data does not fix the prior, so the intervals of precision and error span the priors "
    "from {:.2g} to {:.2g}; go by them, and not by the estimates"
)
_FILL = (
    "say what a missing value predicts, with fill_null(False) in polars or fillna(False) in pandas"
)
_COMPARE = "compare a probability or a score with a threshold"
_NONE = "no row is predicted positive, so the precision is undefined, and is given as 0"


def _predicted(predict: Callable[[T], Batch[object]], table: T, title: str) -> Proportion:
    if not callable(predict):
        raise DataError(f"predict must be a function, such as rules.predict, not {show(predict)}")
    if not isinstance(table, Sized) or not len(table):
        raise DataError(f"`{title}` has no rows; it needs some, not {show(table)}")
    size = len(next(iter(table.values()))) if isinstance(table, dict) else len(table)
    answers = np.asarray(as_items(predict(table)), dtype=object)
    if answers.shape != (size,) or not size:
        raise DataError(
            f"predict gave shape {answers.shape} for the {size:,} rows of `{title}`; "
            "it must give one boolean a row, and there must be some"
        )
    for index, answer in enumerate(answers):
        if is_gap(answer) or answer not in (0, 1):
            raise DataError(
                f"predict gave {show(answer)} for row {index} of `{title}`; it must give booleans, "
                f"or zeros and ones, so {_FILL if is_gap(answer) else _COMPARE}"
            )
    return Proportion.of(answers.astype(np.bool_))
