"""What a model says of its items and its theta, beyond their likelihood."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Generic, Literal, NamedTuple, Protocol, cast, runtime_checkable

import numpy as np

from fmodel.core._batches import each, gaps
from fmodel.core._capabilities import Family
from fmodel.core._errors import CapabilityError, ItemError
from fmodel.core._support import ByInstance, FrozenMap, describes_itself, offers
from fmodel.core._types import Batch, Bools, Floats, ModelType, S, Theta, X


def named_parts(theta: object) -> Mapping[Any, object] | None:
    """The fields of a record, or the entries of a mapping."""
    if is_dataclass(theta) and not isinstance(theta, type):
        return {f.name: getattr(theta, f.name) for f in fields(theta) if f.repr}
    if isinstance(theta, tuple) and hasattr(theta, "_fields"):
        return dict(zip(theta._fields, theta, strict=True))
    return theta if isinstance(theta, Mapping) else None


def parameters(theta: object, path: str = "") -> Iterator[tuple[str, object]]:
    """The named parts of a theta. Those of a record, a mapping or a tuple stand apart.

    >>> dict(parameters(({"a": 0.25}, 3.0)))
    {'0.a': 0.25, '1': 3.0}
    """
    named = named_parts(theta)
    if named is None and isinstance(theta, tuple):
        named = dict(enumerate(theta))
    if named is None:
        yield from [] if theta is None else [(path or "theta", theta)]
        return
    for name, part in named.items():
        yield from parameters(part, f"{path}.{name}" if path else str(name))


def _refilled(theta: Any, numbers: Iterator[float]) -> Any:
    """The inverse of ``parameters``: a value of this shape that holds the next few numbers."""
    if (named := named_parts(theta)) is not None:
        new = {name: _refilled(part, numbers) for name, part in named.items()}
        return FrozenMap(new) if isinstance(theta, Mapping) else type(theta)(**new)
    if isinstance(theta, tuple | list):
        return type(theta)(_refilled(part, numbers) for part in theta)
    if isinstance(theta, np.ndarray):
        return np.fromiter(numbers, np.float64, theta.size).reshape(theta.shape)
    return None if theta is None else float(next(numbers))


def _fields(theta: Theta, columns: Sequence[str]) -> Iterable[tuple[str, object]]:
    return parameters(theta)


def _with_fields(theta: Theta, numbers: Sequence[float]) -> Theta:
    refilled: Theta = _refilled(theta, iter(numbers))
    return refilled


class SmallSample(NamedTuple):
    """How the log-likelihood ratio of a few items exceeds its chi-squared limit.

    For m items its mean is about ``1 + bartlett / (m - saturated)`` times as large. So many as
    ``saturated`` can be fitted with no spread left.
    """

    bartlett: float = 0.0
    saturated: int = 0


class Marginal(NamedTuple):
    """The model of some columns, and the ways to its theta and statistic from the whole's."""

    model: Any
    theta: Callable[[Any], Any]
    ss: Callable[[Any], Any]


@dataclass(frozen=True)
class Description(Generic[Theta]):
    """What learners need in order to predict, print and impute. Give only the fields that apply.

    >>> coin = Description[float]("labels", labels=(0, 1), means=np.array)
    >>> coin.numbers(0.25), coin.with_numbers(0.25, [0.5])
    ({'theta': 0.25}, 0.5)
    """

    support: Literal["labels", "counts", "reals", "angles"] | None = None
    """The kind of value in an item, or in every cell of a row. None if it is mixed or unknown."""
    labels: tuple[Hashable, ...] = ()
    """Every possible item, if the support is labels."""
    columns: tuple[str, ...] = ()
    """The names by which the model finds its columns in a table, if it does."""
    resolution: float | tuple[float, ...] | None = None
    """The step to which the items were rounded, or one step for each column."""
    means: Callable[[Sequence[Theta]], Floats] | None = None
    """The mean item under each theta. By default it is the theta's own ``mean``, if it has one."""
    probabilities: Callable[[Sequence[Theta]], Floats] | None = None
    """A row for each theta and a column for each label. By default they come from ``lpr``."""
    distribution: Callable[[Sequence[Theta]], object] | None = None
    """The frozen SciPy distribution of one number, with an entry for each theta. By default the
    density is summed or integrated numerically, which is slower."""
    predictive: Callable[[Sequence[Any]], object] | None = None
    """The same for the next item after each of some statistics, averaged over the posterior."""
    response: Callable[[Any, Floats], object] | None = None
    """For a regression: the same for the response to each row of features, after one statistic."""
    log_predictives: Callable[[Sequence[Any]], Callable[[Batch[Any]], Floats]] | None = None
    """From some statistics, the function that gives each item's predictive log-density after each,
    with a row for each statistic. By default they are differences of evidences, which is slower."""
    parameters: Callable[[Theta, Sequence[str]], Iterable[tuple[str, object]]] = _fields
    """A theta's numbers or arrays by name, given the names of the data's columns, or none."""
    with_numbers: Callable[[Theta, Sequence[float]], Theta] = _with_fields
    """The inverse of ``numbers``: the theta of the same shape that has these values, or the
    nearest one if they must sum to 1 or are otherwise tied."""
    bounds: Callable[[Theta], tuple[Sequence[float], Sequence[float]]] | None = None
    """The lowest and the highest value of each of the ``numbers``. By default a bound is 0, -1 or 1
    if ``ll`` fails just past it."""
    standard_errors: Callable[[Any, Theta], Sequence[float] | Floats] | None = None
    """Those of the ``numbers``, from a statistic and its mle. By default ``ll`` is differentiated
    numerically, in a time that grows with the square of ``dof``."""
    gaps: Callable[[Batch[Any]], Bools] = gaps
    """Which items have a missing value where the model reads one, which ``missing`` skips."""
    marginal: Callable[[Bools], Marginal] | None = None
    """For a model of rows: the model of the columns that are flagged."""
    small_sample: SmallSample | None = None
    """By default it is that of a regression, in which all parameters but one place a mean."""
    atoms: tuple[float, ...] = ()
    """The real numbers whose ``lpr`` is of a probability and not a density, such as exact zeros."""
    derived: bool = False
    """Whether all this, and ``lpr``, is of a function of the item, so that the item's own mean and
    quantiles are not known."""

    def numbers(self, theta: Theta, columns: Sequence[str] = ()) -> dict[str, float]:
        """A theta as named numbers. The entries of an array are named by their places."""
        return {
            ".".join(map(str, (name, *place))): float(number)
            for name, value in self.parameters(theta, columns)
            for place, number in np.ndenumerate(np.asarray(value))
        }


@runtime_checkable
class Described(Protocol[Theta], metaclass=ByInstance):
    """A model that says what its items are, and how to read its theta."""

    @property
    def description(self) -> Description[Theta]:
        """The same for a calibrated copy, but for the resolution."""
        ...


def describe(model: ModelType[X, Theta, S]) -> Description[Theta]:
    """The model's description, with the defaults filled in. Any model has one.

    >>> from fmodel.models import Categorical, missing
    >>> describe(missing(Categorical("ab"))).labels
    ('a', 'b')
    """
    own = _own_description(model)
    probabilities = own.probabilities or partial(probabilities_of, model)
    return replace(own, means=own.means or partial(means_of, model), probabilities=probabilities)


def _own_description(model: ModelType[X, Theta, S]) -> Description[Theta]:
    """A wrapper with a density of its own keeps only what the model inside says of the items."""
    if not isinstance(model, Described):
        return Description()
    own: Description[Theta] = model.description
    if describes_itself(model):
        return own
    own = replace(own, means=None, probabilities=None, distribution=None, marginal=None)
    return replace(own, predictive=None, response=None, log_predictives=None, standard_errors=None)


def lprs_of(model: ModelType[X, Theta, S], theta: Theta, xs: Batch[X]) -> Floats:
    """``lprs``, also of a model that has only ``lpr``."""
    if offers(model, "lprs"):
        return np.asarray(cast("Family[X, Theta, S]", model).lprs(theta, xs), float)
    found: list[float] = []
    try:
        found.extend(model.lpr(theta, x) for x in each(xs))
    except ItemError as error:
        raise error.at(len(found)) from None
    return np.array(found, float)


def width_of(model: object) -> int | None:
    """The columns in a row of this model, or None if its item is a single cell."""
    width: int | None = getattr(model, "width", None)
    return width


def labels_of(model: ModelType[X, Theta, S]) -> tuple[Hashable, ...] | None:
    """The outcomes of a model of labels, or None for any other model."""
    return _own_description(model).labels or None


def probabilities_of(model: ModelType[X, Theta, S], thetas: Sequence[Theta]) -> Floats:
    """For a model of labels: a row for each theta, and a column for each label."""
    own = _own_description(model)
    if own.probabilities:
        return own.probabilities(thetas)
    labels: list[Any] = list(own.labels)
    return np.exp([lprs_of(model, theta, labels) for theta in thetas]).reshape(-1, len(labels))


def means_of(model: ModelType[X, Theta, S], thetas: Sequence[Theta]) -> Floats:
    """The mean item under each theta: a vector, or for a model of rows a matrix."""
    if means := _own_description(model).means:
        return np.asarray(means(thetas), dtype=np.float64)
    found = [getattr(theta, "mean", None) for theta in thetas]
    if not all(isinstance(mean, Real) for mean in found):
        raise CapabilityError(
            f"the mean item of {type(model).__name__} is not known; work it out from the "
            "thetas, or give the model a description with means="
        )
    return np.array(found, dtype=np.float64)


def small_sample_of(model: Any) -> SmallSample:
    if (own := _own_description(model).small_sample) is not None:
        return own
    return SmallSample(model.dof / 2, model.dof - 1) if model.dof > 1 else SmallSample()
