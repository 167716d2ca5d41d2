"""The multinomial distribution of counts in several categories."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, final

import numpy as np

from fmodel._engine import FloatForm, Scorer, lgamma, simplex_code, xlogy
from fmodel.core import Batch, Description, Floats, ItemError, ParameterError, SmallSample, show
from fmodel.core._batches import RealRow, SparseRows, as_items, counts, real_rows
from fmodel.core._support import whole_number
from fmodel.models.families._bases import SumsFamily, log_factorials
from fmodel.models.families._checks import finite_array
from fmodel.models.families._prior import CLASS_WEIGHTS, Prior
from fmodel.models.families._shares import SharesFamily
from fmodel.models.statistics import Sums

MOST_CATEGORIES = 1_000_000

Counts = Any
"""A row for each item: an array, or ``SparseRows``."""


def log_arrangements(x: Counts) -> Floats:
    """The log of the multinomial coefficient. A running sum adds in one order in any batch."""
    if isinstance(x, SparseRows):
        repeats = _row_sums(x.matrix, log_factorials(x.matrix.data))
        return log_factorials(_row_sums(x.matrix, x.matrix.data)) - repeats
    repeats = log_factorials(x).cumsum(axis=1)[:, -1]
    return log_factorials(x.sum(axis=1)) - repeats


def _row_sums(matrix: Any, cells: Floats) -> Floats:
    """Of the sparse matrix that has these numbers in place of its own."""
    own = type(matrix)((cells, matrix.indices, matrix.indptr), shape=matrix.shape)
    return np.asarray(own @ np.ones(matrix.shape[1]))


def _column_sums(x: Counts, weights: Floats | None) -> Floats:
    matrix = x.matrix if isinstance(x, SparseRows) else x
    return np.asarray(matrix.T @ (np.ones(len(x)) if weights is None else weights))


def _sparse(x: Counts) -> Any:
    from scipy.sparse import csr_array

    return x.matrix if isinstance(x, SparseRows) else csr_array(x)


class MultinomialSums(Sums):
    """The statistic of ``Multinomial``: the sum of each column, and of the base measure."""

    @cached_property
    def _totals(self) -> Floats:
        return self._floats()[1:-1]

    @cached_property
    def _mle(self) -> tuple[float, ...]:
        totals = self._totals if self._totals.any() else np.ones(len(self._totals))
        return tuple((totals / totals.sum()).tolist())

    def _with(self, numerators: tuple[int, ...], scale: int, weighted: bool) -> "MultinomialSums":
        return MultinomialSums(numerators, scale, weighted, column_names=self.column_names)

    def _well_formed(self) -> bool:
        return len(self.numerators) > 2

    def _possible(self) -> bool:
        return super()._possible() and min(self.numerators[:-1]) >= 0


def _of_totals(totals: Floats, rest: Sums) -> MultinomialSums:
    """The statistic with these sums of columns, and the count and the base measure of ``rest``.

    Most totals are the same few numbers, so each is made into a long integer just once.
    """
    fractions, powers = np.frexp(distinct := np.unique(totals))
    scale = max(53 - int(powers.min(initial=0)), rest.scale)
    exact = np.ldexp(fractions, 53).astype(np.int64).astype(object) << powers + scale - 53
    n, base = (m << scale - rest.scale for m in rest.numerators)
    numerators = exact.take(distinct.searchsorted(totals)).tolist()
    s = MultinomialSums((n, *numerators, base), scale, rest.weighted)
    vars(s)["_totals"] = totals
    return s


@final
@dataclass(frozen=True, repr=False)
class Multinomial(
    SharesFamily[RealRow, Sequence[float], MultinomialSums],
    SumsFamily[RealRow, Sequence[float], MultinomialSums],
):
    """Rows of ``k`` counts, such as the words of a text. Theta is a tuple of ``k`` probabilities.

    Each row's total is given. If all are 0, the estimate is that all categories are alike. A SciPy
    sparse matrix stays sparse in ``ss``, ``lprs`` and ``fit_classifier``.

    >>> model = Multinomial(3)
    >>> model.mle(model.ss([(1, 0, 2), (3, 1, 1)]))
    (0.5, 0.125, 0.375)
    """

    k: int

    _base_sign: ClassVar[int] = 1
    _usual_weights = CLASS_WEIGHTS

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole_number("k", self.k, most=MOST_CATEGORIES))

    @property
    def dof(self) -> int:
        return self.k - 1

    @property
    def description(self) -> Description[Sequence[float]]:
        return Description(
            "counts",
            log_predictives=self._log_predictives,
            parameters=lambda theta, columns: zip(
                columns or map(str, range(self.k)), theta, strict=True
            ),
            bounds=lambda _: ([0.0] * self.k, [1.0] * self.k),
            standard_errors=self._standard_errors,
            small_sample=SmallSample(),
        )

    @property
    def width(self) -> int:
        return self.k

    def ll(self, s: MultinomialSums, theta: Sequence[float], /) -> float:
        totals = self._own(s)._totals
        own = totals[used := np.flatnonzero(totals > 0)]
        is_mle = "_mle" in vars(s) and theta is s._mle  # which spares reading a long tuple back
        shares = own / totals.sum() if is_mle else self._checked(theta)[used]
        return float(xlogy(own, shares).sum()) + s.total(-1)

    def mle(self, s: MultinomialSums, /) -> tuple[float, ...]:
        return self._nonempty(s)._mle

    def posterior_mean(self, s: MultinomialSums, /) -> tuple[float, ...]:
        """The posterior mean of the probabilities."""
        return tuple(self._posterior_shares(s).tolist())

    def _log_predictives(self, statistics: Sequence[MultinomialSums]) -> Scorer:
        """A fitted prior predicts at its posterior mean. A Dirichlet's predictive is exact."""
        shares = np.column_stack(list(map(self._posterior_shares, statistics)))
        logs = np.log(shares)

        def exact(matrix: Any, s: MultinomialSums, means: Floats) -> Floats:
            total = self._weights[0] + self._worth(s)
            own, sizes = total * means[matrix.indices], _row_sums(matrix, matrix.data)
            gained = _row_sums(matrix, lgamma(own + matrix.data) - lgamma(own))
            return gained - lgamma(total + sizes) + lgamma(total)

        def lprs(xs: Batch[RealRow]) -> Floats:
            matrix = _sparse(values := self._read(xs))
            if self._is_fitted:
                return np.array((matrix @ logs).T, np.float64, order="C") + log_arrangements(values)
            found = [exact(matrix, s, own) for s, own in zip(statistics, shares.T, strict=True)]
            return np.array(found, np.float64) + log_arrangements(values)

        return lprs

    def _counts(self, s: MultinomialSums) -> Floats:
        return s._totals

    @cached_property
    def _empty(self) -> MultinomialSums:
        return MultinomialSums((0,) * (self.k + 2))

    def _estimates(self, s: Floats) -> tuple[Floats, ...]:
        total = s[1:].sum(axis=0)
        return tuple(np.where((total == 0) & (s[0] > 0), 1 / self.k, s[1:] / total))

    def _read(self, xs: Batch[RealRow]) -> Counts:
        items: Any = as_items(xs)
        values: Counts
        if isinstance(items, SparseRows) and items.matrix.shape[1] == self.k:
            values, cells = items, items.matrix.data
        else:
            cells = (values := real_rows(items, self.k)).ravel()
        try:
            counts(cells)
        except ItemError as error:
            row, column = divmod(error.index, self.k)
            if values is items and isinstance(items, SparseRows):
                row = int(items.matrix.indptr.searchsorted(error.index, "right")) - 1
                column = items.matrix.indices[error.index]
            raise ItemError(row, error.complaint, str(column)) from None
        return values

    def _summarise(self, values: Counts, weights: Floats | None) -> MultinomialSums:
        """Sparse counts are summed in doubles, which is exact for whole weights up to 2**53."""
        if not isinstance(values, SparseRows):
            return super()._summarise(values, weights)
        rest = Sums((0, 0))._of(log_arrangements(values)[:, None], weights)
        return _of_totals(_column_sums(values, weights), rest)

    def _features(self, values: Floats) -> Floats:
        return np.column_stack([values, log_arrangements(values)])

    def _state_features(self, values: Floats) -> Floats:
        return values

    def _form_of(self, values: Counts) -> FloatForm[Sequence[float], MultinomialSums]:
        return super()._form_of(np.asarray(values, dtype=np.float64))

    def _checked(self, theta: Sequence[float]) -> Floats:
        p = finite_array("theta", theta, 1)
        if len(p) != self.k or p.min() < 0 or abs(p.sum() - 1) > 1e-6:
            raise ParameterError(
                f"theta must be {self.k} probabilities that sum to 1, not {show(theta)}"
            )
        return p

    def _lprs(self, theta: Sequence[float], values: Counts) -> Floats:
        p = self._checked(theta)
        if isinstance(values, SparseRows):
            draws = _row_sums(values.matrix, xlogy(values.matrix.data, p[values.matrix.indices]))
        else:
            draws = xlogy(values, p).sum(axis=1)
        return log_arrangements(values) + draws

    def _fitted_to(self, values: Counts, weights: Floats | None) -> Self:
        """The prior's items are the mean row, with one more draw spread over all the categories.

        The message length has Jeffreys' prior, at the mean total of a row.
        """
        if not len(values):
            return self
        totals, n = _column_sums(values, weights), len(values) if weights is None else weights.sum()
        rest = Sums((0, 0))._of_numbers([self._prior_items, 0.0])
        imagined = _of_totals((totals + 1 / self.k) * (rest.n / (n + 1)), rest)
        code = simplex_code(self.k)
        code = code._replace(volume=code.volume + self.dof / 2 * math.log(max(totals.sum() / n, 1)))
        return replace(
            self, _code=self._code or code, _prior=self._prior or Prior(imagined, imagined)
        )
