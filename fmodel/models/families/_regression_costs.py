"""The costs of a linear regression, from a state of moments.

Its columns are the p features, and then the response less each plane of ``_reference_planes``. The
constants are the number k of columns, whether there is an intercept, the known variance or else 0,
the least variance, p, the log of the known variance, and the prior's two weights.
"""

import math

from fmodel._engine import BuiltinFormulas, larger, log, where
from fmodel.core import Floats
from fmodel.models.families._least_squares import DROPPED
from fmodel.models.families._normal import floored_cost, known_sd_weight, variance_evidence
from fmodel.models.families._triangle import add_outer, as_columns, combined, diagonal, eliminate

EXACT_FIT = 1e-13
"""In floats, a residual below this share of the response's variance is only rounding."""


def cost(s: Floats, constants: Floats) -> Floats:
    """``-ll`` at the mle. What elimination leaves of the response is the squared residuals."""
    return _cost_of(s[0], _residual(_eliminated(s, constants), constants), constants)


def line_cost(s: Floats, constants: Floats) -> Floats:
    """``cost`` for one feature, one plane and an intercept, in a closed form that is quicker."""
    xx, xy, yy = s[3], s[4], s[5]
    left = yy - xy / where(xx > 0, xx, math.inf) * xy
    return _cost_of(s[0], where(left <= EXACT_FIT * yy, 0.0, left), constants)


def evidence_cost(s: Floats, constants: Floats, prior: Floats) -> Floats:
    """``-log_evidence`` under Zellner's g-prior, which is a fraction of one of the prior's rows.

    A column that the prior's own fit drops is dropped here too.
    """
    n, k, p = s[0], int(constants[0]), int(constants[4])
    intercept, known = constants[1] > 0, constants[2]
    alone = _eliminated(prior, constants)
    variance = _residual(alone, constants) / prior[0]
    weight = (
        known_sd_weight(constants[-2], variance / known)
        if known > 0
        else constants[-2] + 0 * variance
    )
    together = combined(s, 1.0, prior, weight / prior[0])
    if intercept:
        add_outer(together, k, weight * n / (weight + n), combined(s, 1.0, prior, -1.0))
    else:
        add_outer(together, k, n, s)
        add_outer(together, k, weight, prior)
    for i in range(p):
        at = diagonal(k, i)
        together[at] = where(alone[at] < math.inf, together[at], math.inf)
    eliminate(together, k, p, 0.0)
    log_det = constants[1] * log(1 + n / weight)
    for i in range(p):
        before, after = weight / prior[0] * alone[diagonal(k, i)], together[diagonal(k, i)]
        log_det = log_det + where(after < math.inf, log(larger(after / before, 1.0)), 0.0)
    squares = larger(_residual(together, constants), weight * variance) - weight * variance
    if known > 0:
        fit = _cost_of(n, squares, constants)
    else:
        fit = variance_evidence(n, squares, variance, constants[3], constants[-1])
    total: Floats = fit + log_det / 2
    return total


def bound(s: Floats, constants: Floats) -> Floats:
    """``cost`` of one signed state, or ``-inf`` if its squares have no least value."""
    k, work, bounded = int(constants[0]), _eliminated(s, constants), True
    for i in range(int(constants[4])):
        if work[diagonal(k, i)] == math.inf:
            for j in range(1, k - i):
                bounded = bounded and work[diagonal(k, i) + j] == 0 == work[1 + i]
    left, whole = _closest(work, constants)
    least = _cost_of(s[0], _signed(left, whole), constants)
    return where(bounded, least, -math.inf)


def line_bound(s: Floats, constants: Floats) -> Floats:
    xx, xy, yy = s[3], s[4], s[5]
    least = _cost_of(s[0], _signed(yy - xy / xx * xy, abs(yy)), constants)
    return where(xx > 0, least, -math.inf)


def formulas_for(columns: int, is_line: bool) -> BuiltinFormulas:
    if is_line:
        return BuiltinFormulas(line_cost, evidence_cost, line_bound, _numpy_evidence)
    return BuiltinFormulas(cost, evidence_cost, bound, _numpy_evidence, 6 + columns // 2)


def _numpy_evidence(s: Floats, constants: Floats, prior: Floats) -> Floats:
    return evidence_cost(s, constants, as_columns(prior, s))


def _eliminated(s: Floats, constants: Floats) -> Floats:
    k, work = int(constants[0]), combined(s, 1.0, s, 0.0)
    if constants[1] == 0:  # with no intercept, the products are taken about 0
        add_outer(work, k, s[0], s)
    eliminate(work, k, int(constants[4]), DROPPED)
    return work


def _closest(eliminated: Floats, constants: Floats) -> tuple[Floats, Floats]:
    """The squares of the response that varied least: what is left of them, and the whole."""
    k, p = int(constants[0]), int(constants[4])
    left, whole = eliminated[diagonal(k, p)], eliminated[1 + p]
    for i in range(p + 1, k):
        closer = eliminated[1 + i] < whole
        left = where(closer, eliminated[diagonal(k, i)], left)
        whole = where(closer, eliminated[1 + i], whole)
    return left, whole


def _residual(eliminated: Floats, constants: Floats) -> Floats:
    left, whole = _closest(eliminated, constants)
    return where(left <= EXACT_FIT * whole, 0.0, left)


def _signed(left: Floats, whole: Floats) -> Floats:
    return where(left > EXACT_FIT * whole, left, where(left < 0, left, 0.0))


def _cost_of(n: Floats, squares: Floats, constants: Floats) -> Floats:
    known, least = constants[2], constants[3]
    if known > 0:
        total: Floats = (squares / known + n * constants[5]) / 2
        return total
    return floored_cost(n, squares, least)
