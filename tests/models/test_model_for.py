"""``model_for`` chooses each column's family by its values, and the model still takes new rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from scipy import stats

from fmodel import DataError, DataWarning, ParameterError, run
from fmodel.changepoint import monitor, segment
from fmodel.laws import check_laws
from fmodel.mixture import fit_classifier, fit_mixture
from fmodel.models import Gamma, Gaussian, MultivariateGaussian, missing, model_for, on
from fmodel.storage import dumps, loads

N = 2000


def half_zeros(rng, amounts):
    return np.where(rng.random(len(amounts)) < 0.5, 0, amounts)


KINDS = [
    ("Bernoulli", lambda r: r.binomial(1, 0.05, N)),
    ("Bernoulli", lambda r: [0.0, None, 1.0]),
    ("Categorical", lambda r: r.choice([-1, 1], N)),
    ("Poisson", lambda r: r.poisson(0.2, N)),
    ("Poisson", lambda r: r.poisson(6, N).astype(float)),
    ("Poisson", lambda r: r.poisson(r.choice([1, 12], N))),
    ("NegativeBinomial(shape=2.", lambda r: np.sort(r.negative_binomial(2.5, 0.2, N))),
    ("zero_inflated(LogNormal", lambda r: half_zeros(r, r.lognormal(4, 1, N))),
    ("zero_inflated(LogNormal", lambda r: half_zeros(r, r.lognormal(4, 1, N).round())),
    ("zero_inflated(Gamma", lambda r: half_zeros(r, r.gamma(0.8, 5, N))),
    ("zero_inflated(Gaussian", lambda r: half_zeros(r, r.normal(0, 5, N))),
    ("Gaussian", lambda r: r.normal(40, 10, N).round()),
    ("Gaussian", lambda r: r.normal(0, 1, N).round(1)),
    ("Gaussian", lambda r: r.integers(1, 6, N)),
    ("Gaussian", lambda r: np.zeros(N, int)),
    ("Gaussian", lambda r: [4, 5, 30, 25]),
]


@pytest.mark.parametrize(("family", "draw"), KINDS)
def test_a_column_gets_the_family_that_it_was_drawn_from(family, draw):
    assert repr(model_for({"x": draw(np.random.default_rng(0))})).startswith(
        f"model_for(x: {family}"
    )


@pytest.fixture(scope="module")
def customers():
    rng = np.random.default_rng(0)
    spend = half_zeros(rng, rng.lognormal(4, 1, N))
    return pd.DataFrame({"a": rng.poisson(1, N), "b": rng.poisson(0.2, N), "spend": spend})


def test_counts_and_zeros_are_not_taken_for_components(customers):
    mixture = run(fit_mixture(customers, model_for(customers), max_components=3))
    assert len(mixture.components) == 1
    assert mixture.impute([(None,) * 3]) == [pytest.approx(tuple(customers.mean()), rel=0.05)]
    assert run(loads(dumps(mixture), object)) == mixture


def test_amounts_follow_the_log_normal_density_and_the_laws(customers):
    table = customers[["spend"]]
    model = model_for(table)
    theta, paid = model.mle(model.ss(table)), table[table["spend"] > 0]
    sd, _, scale = stats.lognorm.fit(paid["spend"], floc=0)
    expected = stats.lognorm.logpdf(paid["spend"], sd, scale=scale) + np.log(len(paid) / N)
    np.testing.assert_allclose(model.lprs(theta, paid), expected)
    amounts = model.parts[0].family.parts[1].family.calibrated(paid["spend"])
    check_laws(amounts, st.floats(0.5, 1e4), st.just(theta["spend"].rest), max_examples=10)


def test_flags_and_counts_raise_false_alarms_at_the_stated_rate():
    rng = np.random.default_rng(0)
    flags, counts = (
        pd.DataFrame({"x": x}) for x in (rng.random(3000) < 0.05, rng.poisson(0.3, 3000))
    )
    for table in flags.astype(int), counts:
        assert len(run(monitor(model_for(table))).step(table)[1]) <= 1


@pytest.mark.parametrize(
    ("name", "odd", "nearest"), [("a", 2.4, 2), ("a", -1, 0), ("spend", -5, 0), ("flag", 3, 1)]
)
def test_a_number_of_another_kind_counts_as_the_nearest(customers, name, odd, nearest):
    table = customers[:400].assign(flag=np.arange(400) % 3 // 2)
    classifier = run(fit_classifier(table, np.arange(400) % 2, model_for(table)))
    with pytest.warns(DataWarning, match=f"holds {odd}, which counts as {nearest}"):
        found = classifier.predict_proba(table[:2].assign(**{name: odd}))
    assert found.tolist() == classifier.predict_proba(table[:2].assign(**{name: nearest})).tolist()


def test_overrides_take_the_place_of_a_choice():
    table = pd.DataFrame({0: [0, 1, 1], "day": pd.date_range("2024-01-01", periods=3), "x": 2.5})
    days = on(lambda day: float(pd.Timestamp(day).day), Gaussian())
    model = model_for(table, overrides={0: Gaussian(), "day": days, "x": missing(Gamma())})
    assert model.parts == (missing(Gaussian()), missing(days), missing(Gamma()))
    with pytest.raises(DataError, match="did you mean 'day'"):
        model_for(table, overrides={"Day": days})
    with pytest.raises(ParameterError, match="one cell"):
        model_for(table, overrides={"x": MultivariateGaussian(2)})


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ([*map(str, range(30)), "#DIV/0!"] * 2, "look like numbers"),
        ([*map(str, range(30)), "1,200"] * 2, "look like numbers"),
        (["0", "1", "#DIV/0!"], "a spreadsheet's error"),
        ([1.5, 2.5, "n/a"], "mixes numbers with text"),
        (["rent", "Rent "], "both 'Rent ' and 'rent'"),
    ],
)
def test_cells_that_look_misread_are_warned_of(cells, warning):
    with pytest.warns(DataWarning, match=warning):
        model_for({"x": cells})


@pytest.mark.parametrize("amount", [5, 2.5, -3])
def test_a_flag_in_other_units_has_no_changes(amount):
    table = pd.DataFrame({"fee": amount * (np.random.default_rng(0).random(1500) < 0.05)})
    assert run(segment(table, model_for(table))).changes == ()


def test_scores_that_pile_up_at_both_ends_are_not_taken_for_narrow_counts():
    rng = np.random.default_rng(0)
    labels = np.arange(N) % 2
    scores = rng.normal(np.where(labels, 75, 8), np.where(labels, 35, 22))
    table = pd.DataFrame({"score": scores.clip(0, 100).round()})
    chances = run(fit_classifier(table, labels, model_for(table))).predict_proba(table)
    assert -np.log(chances[np.arange(N), labels]).mean() < 0.45
