from fractions import Fraction

import numpy as np
import pytest
from scipy import linalg

from fmodel import DataError
from fmodel.models import LinearRegression, estimators


def fit(model, xs):
    return model.mle(model.ss(xs))


def exact_least_squares(design, response):
    """Gauss-Jordan on the normal equations, in fractions."""
    a = np.array([[Fraction(x) for x in row] for row in np.column_stack([design, response])])
    system = (a.T @ a)[:-1]
    for i in range(len(system)):
        system[i] /= system[i, i]
        for j in set(range(len(system))) - {i}:
            system[j] -= system[j, i] * system[i]
    return [float(x) for x in system[:, -1]]


@pytest.mark.parametrize("intercept", [True, False])
def test_it_agrees_with_scipy(intercept):
    xs = np.random.default_rng(0).normal(2, 1, (200, 6))
    design = np.column_stack([np.ones(200)] * intercept + [xs[:, :-1]])
    beta, squares, _, _ = linalg.lstsq(design, xs[:, -1])
    theta = fit(LinearRegression(5, intercept), xs)
    assert [theta.intercept, *theta.coefficients] == pytest.approx([0] * (not intercept) + [*beta])
    assert theta.sd == pytest.approx(np.sqrt(squares / 200))
    assert theta.predict(xs[:, :-1]) == pytest.approx(design @ beta)
    unbiased = estimators.regression_unbiased(LinearRegression(5).ss(xs), intercept=intercept)
    assert unbiased.sd == pytest.approx(np.sqrt(squares / (200 - len(beta))))


def test_an_ill_conditioned_polynomial_is_right_to_the_last_bit():
    rng = np.random.default_rng(1)
    design = np.vander(rng.uniform(-9, -3, 60), 11, increasing=True)
    response = rng.normal(size=60)
    theta = fit(LinearRegression(10), np.column_stack([design[:, 1:], response]))
    assert [theta.intercept, *theta.coefficients] == exact_least_squares(design, response)


def test_an_exact_fit_has_exact_zeros():
    theta = fit(LinearRegression(2), [(x, x * x, 3 * x) for x in (1, 2, 4, 7, 8, 13, 14)])
    assert (theta.intercept, *theta.coefficients, theta.sd) == (0, 3, 0, 0)


A, B, C, Y = np.random.default_rng(2).normal(size=(4, 30))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([A, B, C, 0.1 * A + 0.3 * C], "column 3 is a linear function of column 0, 2"),
        ([A, A], "column 1 is a linear function of column 0;"),
        ([A, np.full(30, 0.1)], "column 1 is constant"),
    ],
)
def test_a_singular_design_names_its_columns(columns, message):
    model, xs = LinearRegression(len(columns)), np.column_stack([*columns, Y])
    with pytest.raises(DataError, match=message):
        fit(model, xs)
    assert fit(model.calibrated(xs), xs).coefficients[-1] == 0


def test_too_few_rows_are_named_as_the_cause():
    with pytest.raises(DataError, match="3 coefficients need as many rows, but there are 2"):
        fit(LinearRegression(2), [(1, 2, 3), (2, 5, 1)])


def test_ridge_solves_the_penalised_equations_of_a_singular_design():
    design = np.column_stack([A, A, B]) + 5
    centred = design - design.mean(axis=0)
    beta = linalg.solve(centred.T @ centred + 2.5 * np.eye(3), centred.T @ Y)
    theta = estimators.ridge(LinearRegression(3).ss(np.column_stack([design, Y])), penalty=2.5)
    assert theta.coefficients == pytest.approx(beta)
    assert theta.intercept == pytest.approx(Y.mean() - design.mean(axis=0) @ beta)


def wide_design(seed):
    rng = np.random.default_rng(seed)
    design = rng.integers(-99, 99, (90, 45)) * 10.0 ** rng.integers(0, 6, 45) + 1e6
    design[:, 7] = 1000 * design[:, 6] + design[:, 7] * np.ptp(design[:, 6]) / np.ptp(design[:, 7])
    return design.round(), rng.normal(size=90)


def test_a_wide_design_is_right_to_the_last_bit():
    design, response = wide_design(3)
    theta = fit(LinearRegression(45), np.column_stack([design, response]))
    expected = exact_least_squares(np.column_stack([np.ones(90), design]), response)
    assert [theta.intercept, *theta.coefficients] == expected


def test_a_wide_design_has_exact_zeros_and_names_dependent_columns():
    design, _ = wide_design(4)
    model, xs = LinearRegression(45), np.column_stack([design, 3 * design[:, 2]])
    theta = fit(model, xs)
    assert [theta.intercept, theta.sd, *theta.coefficients] == [0] * 4 + [3] + [0] * 42
    xs[:, 30] = xs[:, 1] - xs[:, 20]
    with pytest.raises(DataError, match="column 30 is a linear function of column 1, 20;"):
        fit(model, xs)
    assert (fit(model.calibrated(xs), xs).coefficients == theta.coefficients).all()
