"""The bases of the families whose statistic is a few sums."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fmodel._engine import SUMS, Block, FloatForm, Formulas, Running, State, lgamma
from fmodel.core import Batch, Floats, Real, Theta, X_contra
from fmodel.core._batches import counts
from fmodel.models.families._coded_family import CodedFamily
from fmodel.models.statistics import Sums, ratio

_SMALL = np.array([math.log(math.factorial(k)) for k in range(256)])


def log_factorials(x: Floats) -> Floats:
    """``ln(x!)``. Small counts are looked up, which is quicker and spares importing SciPy."""
    large = x >= len(_SMALL)
    if not large.any():
        return _SMALL[x.astype(np.intp)]
    return np.where(large, lgamma(x + 1), _SMALL[np.where(large, 0, x).astype(np.intp)])


def scipy_law(name: str, **parameters: ArrayLike) -> object:
    """A frozen distribution of SciPy's, which is slow to import."""
    from scipy import stats

    return getattr(stats, name)(**parameters)


class NonNegativeSums(Sums):
    """Sums whose first feature cannot be below 0."""

    def _possible(self) -> bool:
        return super()._possible() and self.numerators[1] >= 0


E = TypeVar("E", bound=Sums)


@dataclass(frozen=True, repr=False)
class SumsFamily(CodedFamily[X_contra, Theta, E]):
    """Its state is the start of its statistic, so its float form follows from its formulas."""

    _base_sign: ClassVar[int] = 0
    """The last feature times this is the part of ``lpr`` that the formulas leave out."""

    @property
    @abstractmethod
    def _formulas(self) -> Formulas: ...

    @property
    def _constants(self) -> Sequence[float]:
        return ()

    @abstractmethod
    def _estimates(self, s: Floats) -> object:
        """See ``FloatForm.estimates``."""

    def _running(self, near: float) -> Running[E] | None:
        return None

    def _state_features(self, values: Floats) -> Floats:
        """The first features, which are all that ``mle`` and the formulas need."""
        return self._features(values)

    def _log_base(self, s: E) -> float:
        return self._base_sign and self._base_sign * s.total(-1)

    def _mle_of_state(self, state: Floats) -> Theta:
        rest = [0.0] * (len(self._empty.numerators) - len(state))
        return self.mle(self._empty._of_numbers([*state.tolist(), *rest]))

    @property
    def _fitted_lprs(self) -> Callable[[Floats, Floats, Floats], Floats] | None:
        return None

    def _form_of(self, values: Floats) -> FloatForm[Theta, E]:
        values = values.copy()  # a stack must not change if the user's array does
        features = self._state_features(values)
        width = 1 + features.shape[1]

        def state(s: E) -> Floats:
            return self._own(s)._floats()[:width]

        def bases() -> Floats:
            return self._base_sign * self._features(values)[:, -1]

        prior, constants = self._block_prior(state), [*self._constants, *self._weights]
        block = Block(SUMS, features, width, self._formulas, constants, self._code, prior)
        return FloatForm(
            (replace(block, fitted_lprs=self._fitted_lprs),),
            mle=self._mle_of_state,
            state=state,
            estimates=self._estimates,
            bases=bases if self._base_sign else None,
            running=self._running,
        )


@dataclass(frozen=True, repr=False)
class RatioFamily(SumsFamily[X_contra, float, E]):
    """Theta is one number, and the items are their own features. A subclass gives ``_ll``.

    That is the likelihood of a statistic and of an item alike. The mle is a ratio of two sums.
    """

    dof = 1
    _ratio: ClassVar[tuple[int, int]] = 1, 0

    @abstractmethod
    def _ll(self, theta: float, s: State) -> Floats:
        """The log-likelihood from the count and the sums, less the terms that are free of theta."""

    def _bases(self, values: Floats) -> Floats:
        """Those terms for each item, divided by ``_base_sign``, if that is not 0."""
        raise NotImplementedError

    def ll(self, s: E, theta: float, /) -> float:
        return float(self._ll(theta, self._own(s)._floats().tolist())) + self._log_base(s)

    def mle(self, s: E, /) -> float:
        return ratio(*(self._nonempty(s).numerators[i] for i in self._ratio))

    def _estimates(self, s: Floats) -> object:
        return s[self._ratio[0]] / s[self._ratio[1]]

    @property
    def _fitted_lprs(self) -> Callable[[Floats, Floats, Floats], Floats]:
        return self._lprs_at_mles

    def _lprs_at_mles(self, states: Floats, columns: Floats, constants: Floats) -> Floats:
        items = [np.array(1.0), *columns]
        return np.array([self._ll(self._mle_of_state(state), items) for state in states.T])

    def _lprs(self, theta: float, values: Floats) -> Floats:
        lprs = self._ll(theta, [np.array(1.0), *self._state_features(values).T])
        return lprs + self._base_sign * self._bases(values) if self._base_sign else lprs

    def _state_features(self, values: Floats) -> Floats:
        return super()._features(values)

    def _features(self, values: Floats) -> Floats:
        own = self._state_features(values)
        return np.stack([*own.T, self._bases(values)]).T if self._base_sign else own

    def _posteriors(self, statistics: Sequence[E]) -> Floats:
        """The count and the sums of the prior's items with those of each statistic, as columns."""
        return np.column_stack([self._posterior(s)._floats() for s in statistics])


@dataclass(frozen=True, repr=False)
class CountFamily(RatioFamily[Real, E]):
    """An item is one count."""

    width: ClassVar[None] = None

    def _read(self, xs: Batch[Real]) -> Floats:
        return counts(xs)

    def _smoothing(self) -> E:
        return self.weighted_ss([1], [0.5])
