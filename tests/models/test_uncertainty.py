"""Standard errors against closed forms, and intervals against simulation."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fmodel import CapabilityError, DataError, ParameterError, describe, models as m, run
from fmodel.changepoint import segment
from fmodel.mixture import mixture_of
from tests.models.registry import CASES, RAYLEIGH
from tests.wrappers import wrapped

R = np.random.default_rng
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def column(model, xs, key="se", **options):
    return [row[key] for row in m.uncertainty(model, model.ss(xs), **options)]


@pytest.mark.parametrize(
    ("offset", "scale"), [(0, 1), (1e6, 0.01), (-3, 1e-9), (0, 1e12), (1e13, 1)]
)
def test_a_gaussian(offset, scale):
    xs = offset + scale * R(0).normal(size=50)
    assert column(m.Gaussian(), xs, "name") == ["mean", "sd"]
    assert column(m.Gaussian(), xs) == pytest.approx(
        xs.std() / np.sqrt([50, 100]), rel=1e-4 if offset < 1e9 else 0.01
    )


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: wrapped(f, ("description",))])
def test_a_regression_on_years(wrap):
    design = np.column_stack([np.ones(30), np.arange(1990, 2020), R(0).normal(size=30)])
    y = design @ [-50, 0.03, 2] + R(1).normal(size=30)
    variance = np.linalg.lstsq(design, y)[1][0] / 30
    expected = np.sqrt([*variance * np.linalg.inv(design.T @ design).diagonal(), variance / 60])
    found = column(wrap(m.LinearRegression(2)), np.column_stack([design[:, 1:], y]))
    assert found == pytest.approx(expected, rel=1e-4)


@each_case
def test_intervals_cover_the_truth(case):
    truth, rng = np.array([*describe(case.model).numbers(case.theta).values()]), R(0)
    covered = []
    for _ in range(80):
        rows = m.uncertainty(case.model, case.model.ss(case.draw(rng, 200)), 0.8)
        pairs = zip(rows, truth, strict=True)
        covered += [own["low"] <= x <= own["high"] for own, x in pairs if own["se"]]
    assert 0.66 < np.mean(covered) < 0.93


def test_closed_forms_agree_with_the_curvature():
    xs = R(0).multivariate_normal([1, 2], [[2, 1], [1, 3]], 80)
    model = m.MultivariateGaussian(2)
    said = describe(model)

    class Numerical(type(wrapped(model))):
        description = type(said)(parameters=said.parameters, with_numbers=said.with_numbers)

    for key in "se", "high":
        assert column(Numerical(model), xs, key) == pytest.approx(column(model, xs, key), rel=0.02)


def test_a_users_family_keeps_within_its_bounds():
    ((_, estimate, se, low, high),) = map(dict.values, m.uncertainty(RAYLEIGH, RAYLEIGH.ss([1, 3])))
    assert se == pytest.approx(estimate / math.sqrt(2), rel=1e-3)
    assert 0 < low < estimate < high


def test_an_estimate_on_its_bound_gets_the_interval_of_the_likelihood_ratio():
    nats = stats.chi2.ppf(0.95, 1) / 2
    assert column(m.Poisson(), [0] * 10, "high") == pytest.approx([nats / 10])
    assert column(m.Bernoulli(), [1] * 10, "low") == pytest.approx([math.exp(-nats / 10)])
    highs = column(m.Categorical("abc"), list("ab" * 5), "high")
    assert highs[2] == pytest.approx(1 - math.exp(-nats / 10))


def test_a_likelihood_with_corners():
    laplace = m.from_lpr(lambda at, x: -abs(x - at), fit=lambda xs, _: np.median(xs), dof=1)
    assert column(laplace, R(0).laplace(size=401)) == pytest.approx([0.05], rel=0.25)


def test_the_weights_of_a_mixture_sum_to_one():
    xs = [*R(0).poisson(2, 60), *R(1).poisson(90, 40)]
    errors = column(mixture_of(m.Poisson(), 2), xs)
    assert errors[::2] == pytest.approx([math.sqrt(0.24 / 100)] * 2, rel=1e-3)


def test_a_table_of_segments_carries_intervals():
    frame = pd.DataFrame({"orders": [4] * 25 + [36] * 25, "lost": [0, 1] * 25})
    table = run(segment(frame, m.product(m.Poisson(), m.Bernoulli()))).to_table(level=0.9)
    assert [own["orders.se"] for own in table] == pytest.approx([0.4, 1.2], rel=1e-4)
    assert all(own["lost.low"] < 0.5 < own["lost.high"] for own in table)


SUM = m.from_lpr(
    lambda t, x: -((x - t[0] - t[1]) ** 2) / 2, fit=lambda xs, w: (xs @ w / w.sum(), 0.0), dof=2
)
TWICE = [(x, 2 * x, x * x) for x in range(9)]


@pytest.mark.parametrize(
    ("model", "xs", "level", "kind", "words"),
    [
        (m.Poisson(), [1], 95, ParameterError, "level must be strictly between 0 and 1"),
        (m.Gaussian(), [2, 2], 0.9, DataError, "singular.*no spread"),
        (SUM, [1.0, 2.0, 4.0], 0.9, DataError, "singular.*flat"),
        (m.LinearRegression(2).calibrated(TWICE), TWICE, 0.9, DataError, "singular.*column 1"),
        (
            m.from_lpr(lambda t, x: 0.0, fit=lambda *_: "a", dof=1),
            [1],
            0.9,
            CapabilityError,
            "numbers",
        ),
    ],
)
def test_bad_input_is_named(model, xs, level, kind, words):
    with pytest.raises(kind, match=words):
        m.uncertainty(model, model.ss(xs), level)


def test_a_users_probabilities_are_seen_to_sum_to_one():
    bare, xs = wrapped(m.Categorical("abc"), ("description",)), list("aaaaabbbcc" * 6)
    for key in "se", "low":
        assert column(bare, xs, key) == pytest.approx(column(bare.inner, xs, key), rel=1e-3)


def test_logistic_errors_are_those_of_the_two_by_two_table():
    rows = [(2000, 0)] * 10 + [(2000, 1)] * 5 + [(2001, 0)] * 4 + [(2001, 1)] * 20
    woolf = math.sqrt(1 / 10 + 1 / 5 + 1 / 4 + 1 / 20)
    assert column(m.LogisticRegression(1), rows)[1] == pytest.approx(woolf, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (m.LogisticRegression(1), [(x, x > 0) for x in np.linspace(-1, 1, 50)]),
        (m.LogisticRegression(1), [(0, 0), (0, 1), (1, 1), (1, 1)] * 20),
        (m.PoissonRegression(1), [(0, 3), (0, 1), (1, 0), (1, 0)] * 20),
        (m.PoissonRegression(2), [(x, 2 * x, x % 3) for x in range(20)]),
    ],
)
def test_separated_responses_and_collinear_features_have_no_errors(model, rows):
    with pytest.raises(DataError, match="singular"):
        column(model, rows)


def test_the_numbers_are_named_by_the_table_that_made_the_statistic():
    table = pd.DataFrame(R(0).normal(size=(20, 3)), columns=["age", "dose", "pulse"])
    assert column(m.LinearRegression(2), table, "name") == ["intercept", "age", "dose", "sd"]


@pytest.mark.parametrize(
    ("model", "xs"),
    [
        (m.Categorical("ab"), "aaaa"),
        (m.Categorical("abc"), "aaaa"),
        (m.Multinomial(3), [(4, 0, 0)]),
    ],
)
def test_a_category_that_has_every_item_is_as_unsure_as_a_coin_of_all_heads(model, xs):
    first, *_ = m.uncertainty(model, model.ss(list(xs)))
    assert (first["low"], first["high"]) == pytest.approx((math.exp(-3.841459 / 8), 1))
