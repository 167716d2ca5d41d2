"""The compiled arithmetic of costs, against SciPy."""

import numpy as np
import pytest
from scipy import special

from fmodel._engine import i0e, i1e, lgamma, log
from fmodel._engine.kernels import kernel


@kernel
def _all_four(xs):
    out = np.empty((4, len(xs)))
    for i, x in enumerate(xs):
        out[0, i], out[1, i], out[2, i], out[3, i] = log(x), lgamma(x), i0e(x), i1e(x)
    return out


def test_compiled_functions_agree_with_scipy():
    xs = np.concatenate([np.logspace(-300, 300, 601), np.linspace(0, 20, 2001)])
    with np.errstate(divide="ignore"):
        expected = np.array([f(xs) for f in (np.log, special.gammaln, special.i0e, special.i1e)])
    assert _all_four(xs) == pytest.approx(expected, rel=1e-14, abs=2e-14)
