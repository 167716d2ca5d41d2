"""The base of the families whose statistic is a count and a few sums."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from fmodel._engine import SUMS, Block, FloatForm, Formulas
from fmodel.core import Floats, Theta, X_contra
from fmodel.models.families._family import CodedFamily
from fmodel.models.statistics import Sums

E = TypeVar("E", bound=Sums)


@dataclass(frozen=True)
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

    def _state_features(self, values: Floats) -> Floats:
        """The first features, which are all that ``mle`` and the formulas need."""
        return self._features(values)

    def _log_base(self, s: E) -> float:
        return self._base_sign and self._base_sign * s.total(-1)

    def _form_of(self, values: Floats) -> FloatForm[Theta, E]:
        features = self._state_features(values)
        width = 1 + features.shape[1]
        rest = [0.0] * (len(self._empty.numerators) - width)

        def state(s: E) -> Floats:
            return self._own(s)._floats()[:width]

        prior = self._block_prior(state)
        return FloatForm(
            (Block(SUMS, features, width, self._formulas, self._constants, self._code, prior),),
            mle=lambda state: self.mle(self._empty._of_numbers([*state.tolist(), *rest])),
            lprs=lambda theta: self._quiet_lprs(theta, values),
            state=state,
            log_bases=lambda: np.multiply(self._base_sign, self._features(values)[:, -1]),
        )
