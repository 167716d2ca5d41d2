"""A model of a whole table: one independent family for each column, chosen by its values."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, cast, final

import numpy as np

from fmodel._table import Column, never_repeats, open_table, read_column, warnings_about
from fmodel.core import (
    Batch,
    DataError,
    Description,
    Floats,
    Ints,
    ItemError,
    ParameterError,
    Part,
    Share,
    calibrate,
    describe,
    nested,
    require_columns,
    show,
    warn,
    width_of,
)
from fmodel.core._batches import Encoded, each, encoded, is_series, reals_with_gaps
from fmodel.core._support import FrozenMap
from fmodel.models.combinators._combinator import T
from fmodel.models.combinators._missing import Missing, missing
from fmodel.models.combinators._product import AnyRow, SideBySide
from fmodel.models.combinators._transformed import LogNormal
from fmodel.models.combinators._zero_inflated import zero_inflated
from fmodel.models.families import (
    Bernoulli,
    Categorical,
    Gamma,
    Gaussian,
    NegativeBinomial,
    Poisson,
    shape_within_groups,
)

ByName = Mapping[str, object]


@final
@dataclass(frozen=True, repr=False)
class TableModel(SideBySide[ByName, ByName, AnyRow]):
    """What ``model_for`` returns. Its theta and its statistic map column names to their own."""

    columns: tuple[str, ...]
    _narrowed: tuple[str, ...] = field(default=(), metadata={"since": 3})
    """The columns of numbers whose family, chosen by the values, does not take every number."""

    def __repr__(self) -> str:
        pairs = (f"{name}: {part.family!r}" for part, name in self._zip(self.columns))
        return f"model_for({', '.join(pairs)})"

    @property
    def _reader(self) -> object:
        return self.columns

    @cached_property
    def _columns(self) -> tuple[str, ...]:
        return self.columns

    def share_out(self, items: Batch[AnyRow], /) -> Sequence[Share]:
        shares = list(super().share_out(items))
        for j, description in self._narrow_parts.items():
            with suppress(DataError):  # the part will say what is wrong with the cell
                shares[j] = _nearest_allowed(shares[j], description)
        return shares

    @cached_property
    def _narrow_parts(self) -> Mapping[int, Description[Any]]:
        return {j: describe(self.parts[j]) for j in map(self.columns.index, self._narrowed)}

    def _map(
        self, function: Callable[..., T], xs: Batch[AnyRow], *entries: Sequence[object]
    ) -> list[T]:
        """The user never listed the categories, so an unknown one needs other advice."""
        try:
            return super()._map(function, xs, *entries)
        except ItemError as error:
            complaint = error.complaint.replace(
                "add it to the categories, which are",
                "call model_for on the whole table, or declare the column's categories; it knows",
            )
            raise ItemError(error.index, complaint, error.column) from error.__cause__

    def split_ss(self, whole: object, /) -> Sequence[Any]:
        if not isinstance(whole, Mapping) or whole.keys() != set(self.columns):
            raise DataError(
                f"the model needs a mapping from the names {show(self.columns)}, not {show(whole)}"
            )
        return [whole[name] for name in self.columns]

    def join_ss(self, entries: Sequence[object], /) -> Any:
        return FrozenMap(zip(self.columns, entries, strict=True))

    def _parameters(self, theta: ByName, columns: Sequence[str]) -> Iterator[tuple[str, object]]:
        return super()._parameters(theta, ())


def _nearest_allowed(share: Share, description: Description[Any]) -> Share:
    """The numbers, each as the nearest that the family takes. A guess must not refuse new rows."""
    cell = share.items[0] if isinstance(share.items, list) else None  # a stream's one row
    if type(cell) is int and (cell in description.labels if description.labels else cell >= 0):
        return share
    values = reals_with_gaps(share.items)
    if labels := cast("tuple[float, ...]", description.labels):
        nearest = np.where(2 * values > sum(labels), labels[1], labels[0])
    else:
        nearest = np.maximum(values.round() if description.support == "counts" else values, 0)
    if not (moved := np.abs(nearest - values) > 0).any():
        return share
    warn(
        f"column {show(share.column)} holds {values[moved][0]:g}, which counts as "
        f"{nearest[moved][0]:g}, since model_for saw no such number there; to take it as it is, "
        f"pass overrides={{{share.column!r}: Gaussian()}}"
    )
    return share._replace(items=np.where(moved, nearest, values))


def model_for(table: Sized, overrides: Mapping[Any, Part] | None = None) -> TableModel:
    """A family for the rows of a table, in which the columns are independent and may be missing.

    Booleans, and flags of 0 and 1, get ``Bernoulli``; text and categories ``Categorical``; counts
    ``Poisson`` or ``NegativeBinomial``; amounts that are often 0 ``zero_inflated``; and other
    numbers ``Gaussian``. ``overrides`` maps a column's name to a family of your choice. The model
    finds its columns by name in any later table, and theta maps each name to its column's theta.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [30.0, None, 50.0], "town": ["Lille", "Lille", None]})
    >>> model = model_for(table)
    >>> model.mle(model.ss(table))
    {'age': GaussianTheta(mean=40.0, sd=10.0), 'town': {'Lille': 1.0}}
    >>> from fmodel.models import Poisson
    >>> model_for({"paid": [0, 1, 1], "calls": [7, 9, 8]}, overrides={"calls": Poisson()})
    model_for(paid: Bernoulli(), calls: Poisson())
    """
    if is_series(table):
        raise DataError("model_for needs a table, not a series; pass series.to_frame()")
    chosen = {str(name): family for name, family in dict(overrides or {}).items()}
    if not (sources := open_table(table).sources):
        raise DataError("the table has no columns, so there is nothing to model")
    require_columns(sources, list(chosen), "the table", typed=True)
    if wide := [name for name, family in chosen.items() if width_of(family)]:
        raise ParameterError(f"the override for {show(wide[0])} must be a family of one cell")
    columns = [read_column(name, source) for name, source in sources.items() if name not in chosen]
    for message in warnings_about(columns):
        warn(message)
    chosen |= {column.name: _family_for(column, sources[column.name]) for column in columns}
    parts = (chosen[name] for name in sources)
    return TableModel(
        tuple(part if isinstance(part, Missing) else missing(part) for part in parts),
        tuple(sources),
        tuple(c.name for c in columns if c.kind == "number" and _is_narrow(chosen[c.name])),
    )


def _is_narrow(family: object) -> bool:
    return Gaussian() not in (family, *(p.family for p in nested(family) if isinstance(p, Missing)))


def _family_for(column: Column, source: Any) -> Part:
    own = encoded(source) if is_series(source) else source
    if isinstance(own, Encoded) and own.categories is not None and len(own.categories):
        return Categorical(own.categories)
    if column.kind == "number":
        values = column.values[~column.missing]
        usable = values.dtype.kind != "O" and np.isfinite(values).all()
        return _family_of_numbers(values.astype(np.float64)) if usable else Gaussian()
    if column.kind == "boolean":
        return Bernoulli()
    if column.kind == "category":
        if never_repeats(column):
            warn(
                f"column {show(column.name)} never repeats a value; drop it if it is an identifier"
            )
        seen = dict.fromkeys(compress(each(source), ~column.missing))
        return Categorical(sorted(seen, key=lambda label: (type(label).__name__, str(label))))
    held = "only missing values" if column.kind == "empty" else f"values of the type {column.kind}"
    raise DataError(
        f"column {show(column.name)} holds {held}, for which model_for has no model; "
        "drop it, convert it to numbers or to categories, or give it a family in overrides="
    )


# The family that suits a column of numbers.
#
# It is a Gaussian, unless the values are plainly of another kind. Under a Gaussian, the ties among
# flags, counts and zeros pass for components of a mixture, and their rare values for changes.

_CLEAR_GAIN = 3.0  # nats: the data must favour another family by 20 to 1
_REPEATED = 10  # so many equal values are no coincidence


def _family_of_numbers(values: Floats) -> Part:
    """The family for these finite values, whatever their order."""
    distinct, times = np.unique(values, return_counts=True)
    if distinct.tolist() == [0, 1]:
        return Bernoulli()
    if distinct.tolist() in ([1, 2], [-1, 1]) and len(values) >= 2 * _REPEATED:
        return Categorical(distinct.astype(int).tolist())
    if len(distinct) == 2 and 0 in distinct and len(values) >= 2 * _REPEATED:
        return zero_inflated(Gaussian())  # a flag in other units, such as a fixed fee
    if len(distinct) < 2 or np.abs(distinct).max() > 2**53:
        return Gaussian()
    whole, others = bool((distinct == distinct.round()).all()), distinct != 0
    zeros, rest = times[~others].sum(), values[values != 0]
    rivals: list[Part] = []
    small = whole and np.median(np.abs(rest)) < _REPEATED  # then a zero is a tie like any other
    if zeros >= max(_REPEATED, 2 * times[others].max()) and others.sum() > 2 and not small:
        amounts: list[Part] = [Gaussian(), Gamma(), LogNormal()] if rest.min() > 0 else [Gaussian()]
        inflated = zero_inflated(_likeliest(amounts, rest))
        if not whole:
            return inflated
        rivals.append(inflated)
    if whole and distinct[0] >= 0:
        rivals.append(Poisson())
        if distinct[0] <= 1 and (excess := values.var() - values.mean()) > 0:
            rivals.append(NegativeBinomial(float(f"{values.mean() ** 2 / excess:.3g}")))
    chosen = _likeliest([Gaussian(), *rivals], values, most=0.0)
    if not isinstance(chosen, Poisson | NegativeBinomial):
        return chosen
    family: Part = chosen
    ll = float(chosen.lprs(values.mean(), distinct) @ times)
    if isinstance(chosen, NegativeBinomial):
        family, ll = _of_counts(distinct, times)
    # A count's spread is tied to its mean, which would blur groups of scores or measurements. So
    # the values must pass a G-test. If they fail but are piled against 0, no Gaussian will do, and
    # the spread of them all is safer than that of groups which do not explain them.
    deviance, df = 2 * (times @ np.log(times / len(values)) - ll), len(distinct)
    if deviance < df + 4 * math.sqrt(2 * df):
        return family
    return chosen if distinct[times.argmax()] <= 1 else Gaussian()


def _likeliest(families: list[Part], values: Floats, most: float = math.inf) -> Part:
    """Each must plainly beat those before it. Densities count up to ``most``.

    For whole numbers that is 0, so that a density stands for a probability.
    """

    def ll(family: Part) -> float:
        model = calibrate(family, values)
        return float(model.lprs(model.mle(model.ss(values)), values).clip(max=most).sum())

    best, to_beat = families[0], ll(families[0]) if families[1:] else 0.0
    for family in families[1:]:
        if (own := ll(family)) > to_beat + _CLEAR_GAIN:
            best, to_beat = family, own
    return best


def _of_counts(counts: Floats, times: Ints) -> tuple[Part, float]:
    """The family of these counts, and the log-likelihood of its mixture of least BIC.

    Counts vary more than a Poisson's if they are noisier, or are of several groups. A learner
    should find the groups, so the shape is that within them.
    """
    shape, ll, as_poisson = shape_within_groups(counts, times.astype(float), math.log(times.sum()))
    noisier = ll > as_poisson + _CLEAR_GAIN
    return NegativeBinomial(float(f"{shape:.3g}")) if noisier else Poisson(), ll
