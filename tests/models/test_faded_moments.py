"""Scaling rounds a statistic of moments, and no estimate may be spoilt by that."""

import math

import numpy as np
import pytest

from fmodel import DataError, models as m

MODELS = [
    m.Gaussian(),
    m.MultivariateGaussian(2),
    m.MultivariateGaussian(2, "diagonal"),
    m.MultivariateGaussian(2, "spherical"),
    m.LinearRegression(1),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def items(model, rows):
    return rows[:, 1].tolist() if isinstance(model, m.Gaussian) else rows.tolist()


def faded(model, xs, factor):
    """The statistic after each item."""
    s = model.ss([])
    for x in xs:
        s = model.add_ss(model.scale_ss(s, factor), [x])
        yield s


def spread(theta):
    return theta.sd if hasattr(theta, "sd") else math.sqrt(theta.covariance[1, 1])


@every_model
@pytest.mark.parametrize("level", [0.1, -1e9 - 0.3, 0.0])
def test_constant_data_has_no_spread_and_items_can_be_removed(model, level):
    rows = np.full((80, 2), level)
    if model is MODELS[-1]:
        rows[:, 0] = np.arange(80) / 7
    xs = items(model, rows)
    for s, x in list(zip(faded(model, xs, 0.9), xs, strict=True))[2:]:
        theta = model.mle(s)
        assert (spread(theta), model.ll(s, theta)) == (0, math.inf)
        assert model.remove_ss(model.add_ss(s, [x]), [x]) == s


@every_model
@pytest.mark.parametrize(("spike", "offset"), [(1e100, 0), (0, 1e12), (1e30, 1e9)])
def test_a_spike_or_an_offset_leaves_the_weighted_estimate(model, spike, offset):
    rows = np.random.default_rng(0).normal(size=(600, 2)) + offset
    rows[5] += spike
    xs = items(model, rows)
    *_, s = faded(model, xs, 0.3)
    exact = model.weighted_ss(xs[10:], 0.3 ** np.arange(590)[::-1])
    assert spread(model.mle(s)) == pytest.approx(spread(model.mle(exact)), rel=1e-6)
    assert model.ll(s, model.mle(s)) == pytest.approx(model.ll(exact, model.mle(s)), rel=1e-6)


@every_model
@pytest.mark.parametrize("level", [0.0, 0.7])
def test_a_spread_fades_all_the_way_to_0(model, level):
    rows = np.full((400, 2), level)
    rows[:3] = [(1, 2), (5, -1), (2, 2)]
    if model is MODELS[-1]:
        rows[:, 0] = np.arange(400)
    for s in list(faded(model, items(model, rows), 0.01))[2:]:
        theta = model.mle(s)
        assert model.ll(s, theta) > -math.inf
    assert spread(theta) == 0


def test_collinear_rows_can_be_removed_and_other_rows_cannot():
    model, xs = MODELS[1], [(x, 3.0 * x) for x in range(60)]
    for s in faded(model, xs, 0.9):
        assert model.remove_ss(model.add_ss(s, [(7, 21)]), [(7, 21)]) == s
    with pytest.raises(DataError, match="only items that were added"):
        model.remove_ss(s, [(50, 151)])
