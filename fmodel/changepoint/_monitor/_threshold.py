"""The threshold for independent items that follow the model.

Twice the gain of one cut is chi-squared, with a degree of freedom for each parameter. Neighbouring
cuts and items give much the same gain, so each item amounts to only a few independent tests.
"""

import math

from fmodel.changepoint._monitor._rule import Rule, Watchable
from fmodel.core import CapabilityError, ParameterError, S, Theta, X

AIM = 1.25
"""The mean run to a false alarm that a threshold is set for, as a share of what was asked. The
threshold is approximate, and too many false alarms do more harm than a slightly later true one."""
_HULL_TESTS, _GRID_TESTS = 0.7, 0.52
"""Independent tests per item, for each nat of ``ln false_alarm_every``: a longer run holds cuts of
more ages. They are fitted to simulated Gaussian means of 1 to 10 dimensions."""


def independent_threshold(model: Watchable[X, Theta, S], every: float) -> float:
    from scipy.special import gammainccinv

    if model.dof < 1:
        raise ParameterError("the model has no free parameter, so nothing in it can change")
    try:
        tests = _HULL_TESTS if Rule(model, math.inf).has_hull else _GRID_TESTS
    except CapabilityError as error:
        raise CapabilityError(f"{error}; or pass quiet=, on which the model calibrates") from None
    return float(gammainccinv(model.dof / 2, 1 / (AIM * tests * math.log(every)) / every))
