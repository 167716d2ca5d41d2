"""Each model's float form agrees with its exact statistic."""

import dataclasses
import math
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

from fmodel import CompileWarning, models as m
from fmodel._engine import weigher
from fmodel._engine._float_form import float_form
from fmodel._engine.kernels import _states as _states
from fmodel._engine.kernels._jit import kernel
from fmodel.core import calibrate
from tests.models.registry import CASES

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@kernel
def prefix_states(packed):
    """State j holds the first j + 1 items."""
    n = len(packed.items)
    states = np.zeros((packed.width, n))
    for i in range(n):
        _states.add_item(packed, i, states, i, n)
    return states


@kernel
def costs(packed, states, what):
    out = np.empty(states.shape[1])
    _states.costs(packed, states, len(out), what, out, np.empty_like(out))
    return out


@kernel
def difference(packed, states, j, i):
    out = states[:, j : j + 1].copy()
    _states.merge(packed, out, 0, states, i, -1.0)
    return out


def exact_cost(model, xs):
    s = model.ss(xs)
    return -model.ll(s, model.mle(s))


def assert_same_gains(model, xs, cuts, tolerance=1e-7):
    """Costs leave out a sum over the items, so compare what cutting in two gains."""
    model = calibrate(model, xs)
    forward, backward = (float_form(model, ys).compiled() for ys in (xs, xs[::-1]))
    exact = {_states.COST: lambda ys: exact_cost(model, ys)}
    if hasattr(model, "message_length"):
        exact[_states.MESSAGE] = lambda ys: model.message_length(model.ss(ys))
    for what, cost in exact.items():
        heads, tails = (costs(one, prefix_states(one), what) for one in (forward, backward))
        for cut in cuts:
            gain = heads[-1] - heads[cut - 1] - tails[len(xs) - cut - 1]
            expected = cost(xs) - cost(xs[:cut]) - cost(xs[cut:])
            assert gain == pytest.approx(expected, abs=tolerance), (what, cut)


@every_case
def test_costs_agree(case):
    assert_same_gains(case.model, case.draw(np.random.default_rng(0), 40), [8, 20, 31])


TIED = np.array([2, 2, 2, 2, 2, 2, 1, 3, 5, 2, 8, 8, 8, 8], dtype=float)


@pytest.mark.parametrize(
    ("model", "xs"),
    [
        (m.Gaussian(), TIED),
        (m.Gaussian(), TIED + 1e11),
        (m.Gaussian(), TIED * 1e-200),
        (m.Gaussian(), TIED * 1e200),
        (m.GaussianMean(1), TIED + 1e11),
        (m.Gamma(), TIED),
        (m.Exponential(), np.abs(TIED - 2)),
        (m.Poisson(), np.abs(TIED - 2)),
        (m.Geometric(), np.abs(TIED - 2)),
        (m.Bernoulli(), TIED > 2),
        (m.MultivariateGaussian(3), np.column_stack([TIED, 3 * TIED + 1e9, np.arange(14)])),
        (m.MultivariateGaussian(2, "diagonal"), np.column_stack([TIED, np.ones(14)])),
        (m.LinearRegression(2), np.column_stack([TIED, 2 * TIED, TIED[::-1]])),
        (m.LinearRegression(1), np.column_stack([np.arange(14) + 1.7e9, TIED])),
        (m.missing(m.Gaussian()), np.where(np.arange(14) < 4, np.nan, TIED)),
    ],
)
def test_costs_agree_on_ties_offsets_and_extreme_units(model, xs):
    assert_same_gains(model, xs, range(1, 14))


@every_case
def test_a_weighted_state_gives_the_weighted_estimate(case):
    rng = np.random.default_rng(1)
    xs, weights = case.draw(rng, 40), rng.uniform(0, 2, 40)
    model = calibrate(case.model, xs)
    form = float_form(model, xs)
    theta = form.mle(weigher(form)(weights))
    expected = model.lprs(model.mle(model.weighted_ss(xs, weights)), xs)
    assert form.lprs(theta) == pytest.approx(expected, abs=1e-8)


@every_case
def test_removing_a_state_leaves_the_cost_of_the_rest(case):
    xs = case.draw(np.random.default_rng(2), 40)
    model = calibrate(case.model, xs)
    forward, backward = (float_form(model, ys).compiled() for ys in (xs, xs[::-1]))
    rest = difference(forward, prefix_states(forward), 39, 14)
    expected = costs(backward, prefix_states(backward), _states.COST)[24]
    assert costs(forward, rest, _states.BOUND)[0] == pytest.approx(expected, abs=1e-8)


def test_a_wrapper_that_forwards_attributes_has_no_form():
    class Wrapper:
        def __getattr__(self, name):
            return getattr(m.Poisson(), name)

    assert float_form(Wrapper(), [1, 2]) is None


def normalised(counts):
    return counts / np.maximum(counts.sum(axis=1), 1e-300).reshape(-1, 1)


def test_a_user_family_compiles_with_its_plain_helpers_and_array_thetas():
    chain = m.exponential_family(
        features=lambda x: np.bincount(2 * np.array(x[:-1]) + x[1:], minlength=4),
        ll=lambda n, t, theta: m.xlogy(t.reshape(2, 2), theta).sum(),
        mle=lambda n, t: normalised(t.reshape(2, 2)),
        dof=2,
    )
    xs = np.random.default_rng(3).integers(0, 2, (20, 4)).tolist()
    assert_same_gains(chain, xs, [1, 7, 19])


def test_a_user_family_that_cannot_compile_warns_once_and_says_why():
    @dataclass(frozen=True)
    class Rate:
        value: float

    model = m.exponential_family(
        features=lambda x: (x,),
        ll=lambda n, t, rate: n * math.log(rate.value) - rate.value * t[0],
        mle=lambda n, t: Rate(n / t[0]),
        dof=1,
    )
    with pytest.warns(CompileWarning, match="Rate"):
        assert float_form(model, [1.0, 2.0]).compiled() is None
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert float_form(dataclasses.replace(model), [3.0]).compiled() is None


def test_sums_on_which_valid_raises_have_no_bound():
    def valid(n, t):
        if t[0] <= 0:
            raise ValueError("negative")
        return True

    model = m.exponential_family(
        features=lambda x: (x,),
        ll=lambda n, t, rate: n * math.log(rate) - rate * t[0],
        mle=lambda n, t: n / t[0],
        valid=valid,
        dof=1,
    )
    states = np.array([[1.0, 1.0], [-1.0, 1.0]])
    assert costs(float_form(model, [1.0]).compiled(), states, _states.BOUND).tolist() == [
        -math.inf,
        1,
    ]
