"""The base of the families whose statistic is a count and a few sums."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from fmodel._engine import SUMS, Block, FloatForm, Formulas, Running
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

    def _form_of(self, values: Floats) -> FloatForm[Theta, E]:
        values = values.copy()  # a stack must not change if the user's array does
        features = self._state_features(values)
        width = 1 + features.shape[1]
        rest = [0.0] * (len(self._empty.numerators) - width)

        def state(s: E) -> Floats:
            return self._own(s)._floats()[:width]

        def bases() -> Floats:
            return self._base_sign * self._features(values)[:, -1]

        prior = self._block_prior(state)
        return FloatForm(
            (Block(SUMS, features, width, self._formulas, self._constants, self._code, prior),),
            mle=lambda state: self.mle(self._empty._of_numbers([*state.tolist(), *rest])),
            state=state,
            estimates=self._estimates,
            bases=bases if self._base_sign else None,
            running=self._running,
        )
