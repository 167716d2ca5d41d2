"""The threshold for independent items that follow the model.

Twice the gain of one cut is chi-squared, with a degree of freedom for each parameter. Neighbouring
cuts and items give much the same gain, so each item amounts to only a few independent tests.
"""

import math

from fmodel._engine import TALLY
from fmodel.changepoint._monitor._rule import Rule, Watchable
from fmodel.core import CapabilityError, ParameterError, S, Theta, X, small_sample_of

AIM = 1.25
"""The mean run to a false alarm that a threshold is set for, as a share of what was asked. The
threshold is approximate, and too many false alarms do more harm than a slightly later true one."""
_HULL_TESTS, _GRID_TESTS = 0.6, 0.52
"""Independent tests per item, for each nat of ``ln false_alarm_every``: a longer run holds cuts of
more ages. They are fitted to simulated Gaussian means of 1 to 8 dimensions."""
_SKEW = 3
"""With one feature, the tests grow by this share for each unit of Bartlett's constant: a single
item near 0 gains much under a fitted scale. It is fitted to waiting times and to variances."""
_SPARSE = -0.6
"""The tests go as this power of the number of labels: a side with fewer items than there are labels
can gain little. It is fitted to 3 to 20 labels."""


def independent_threshold(model: Watchable[X, Theta, S], every: float) -> float:
    from scipy.special import gammainccinv

    if model.dof < 1:
        raise ParameterError("the model has no free parameter, so nothing in it can change")
    try:
        tests = _tests(Rule(model, every, math.inf))
    except CapabilityError as error:
        raise CapabilityError(f"{error}; or pass quiet=, on which the model calibrates") from None
    return float(gammainccinv(model.dof / 2, 1 / (AIM * tests * math.log(every)) / every))


def _tests(rule: Rule[X, Theta, S]) -> float:
    if rule.has_hull:
        return _HULL_TESTS * (1 + _SKEW * small_sample_of(rule.model).bartlett)
    blocks = () if rule.form is None else rule.form.blocks
    free_labels = max((block.width - 2 for block in blocks if block.shape == TALLY), default=1)
    return _GRID_TESTS * math.pow(max(free_labels, 1), _SPARSE)
