"""Each model's float form agrees with its exact statistic, under NumPy and compiled."""

import numpy as np
import pytest

from fmodel import models as m
from fmodel._engine import (
    BOUND,
    COST,
    EVIDENCE,
    MESSAGE,
    costs_of,
    float_form,
    item_states,
    merged,
    scaled,
    weigher,
)
from fmodel._engine.kernels import _states, kernel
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
    _states.costs_between(packed, states, 0, len(out), what, out, np.empty_like(out))
    return out


def exact_cost(model, xs):
    s = model.ss(xs)
    return -model.ll(s, model.mle(s))


def numpy_prefix_costs(form, what):
    states = item_states(form)
    for j in range(1, len(form)):
        states[:, j] = merged(form, states[:, j - 1], states[:, j])
    return costs_of(form, states, what)


def assert_same_gains(model, xs, cuts, tolerance=1e-7):
    """Costs leave out a sum over the items, so compare what cutting in two gains."""
    model = calibrate(model, xs)
    forms = [float_form(model, ys) for ys in (xs, xs[::-1])]
    exact = {
        COST: lambda ys: exact_cost(model, ys),
        MESSAGE: lambda ys: model.message_length(model.ss(ys)),
        EVIDENCE: lambda ys: -model.log_evidence(model.ss(ys)),
    }
    for what, cost in exact.items():
        expected = [cost(xs) - cost(xs[:cut]) - cost(xs[cut:]) for cut in cuts]
        packed = [form.packed(what) for form in forms]
        for heads, tails in (
            [numpy_prefix_costs(form, what) for form in forms],
            [costs(one, prefix_states(one), what) for one in packed],
        ):
            gains = [heads[-1] - heads[cut - 1] - tails[len(xs) - cut - 1] for cut in cuts]
            assert gains == pytest.approx(expected, abs=tolerance), what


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
        (m.VonMises(), TIED),
        (m.GaussianVariance(2), TIED),
        (m.GaussianVariance(2e200), TIED * 1e200),
        (m.NegativeBinomial(), np.abs(TIED - 2)),
        (m.Binomial(), np.column_stack([np.abs(TIED - 2), 2 * np.abs(TIED - 2)])),
        (m.Multinomial(2), np.column_stack([np.abs(TIED - 2), TIED > 2])),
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
    form = float_form(model, xs)
    forward, backward = form.packed(), float_form(model, xs[::-1]).packed()
    heads = prefix_states(forward)
    rest = merged(form, heads[:, [39]], scaled(form, heads[:, [14]], -1.0))
    expected = costs(backward, prefix_states(backward), COST)[24]
    assert costs(forward, rest, BOUND)[0] == pytest.approx(expected, abs=1e-8)


def test_a_wrapper_that_forwards_the_stack_but_not_the_likelihood_has_no_form():
    class Wrapper:
        def ll(self, s, theta):
            return 0.0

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
