"""The Gaussian families on the least, the flattest and the most extreme data."""

import math

import numpy as np
import pytest

from fmodel import models as m
from fmodel._engine import log_predictive

ROWS = np.random.default_rng(0).normal(size=(12, 3))
TABLES = {
    "one row": ROWS[:1],
    "two rows": ROWS[:2],
    "zeros": 0 * ROWS,
    "a constant column": ROWS * [0, 1, 1] + 7,
    "a constant response": ROWS * [1, 1, 0] + 7,
    "mixed units": ROWS * [1e-100, 1e100, 1],
    "one far row": np.vstack([ROWS, [1e30] * 3]),
}
MODELS = [
    *(m.MultivariateGaussian(3, kind) for kind in ("full", "diagonal", "spherical")),
    m.MultivariateGaussian(1, "spherical"),
    m.LinearRegression(0),
    m.LinearRegression(0, intercept=False),
    m.LinearRegression(2),
    m.LinearRegression(2, intercept=False, sd=2),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("table", TABLES)
def test_every_bayesian_answer_is_finite(model, table):
    xs = TABLES[table][:, -model.width :]
    model = model.calibrated(xs)
    for s in (model.ss([]), model.ss(xs[:1]), model.ss(xs)):
        centred = model.centred_on(s)
        assert math.isfinite(centred.log_evidence(s))
        assert np.isfinite(centred.lprs(centred.posterior_mean(s), xs)).all()
        assert np.isfinite(log_predictive(centred, s, xs)).all()
