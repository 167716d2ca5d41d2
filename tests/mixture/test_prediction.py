"""Mixtures and classifiers on new data."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from fmodel import DataError, models as m, rows, run
from fmodel.datasets import penguins
from fmodel.mixture import fit_classifier
from tests.mixture.data import PLANE, Bare, blobs, fit

PAIR = m.product(m.Poisson(), m.Categorical("abc"))
PAIRS = [(0, "a"), (1, "a"), (2, "a"), (30, "b"), (32, "b")]


def test_a_declared_label_that_no_component_saw_is_left_out_of_the_judgement():
    found = fit(PAIRS, PAIR, n_components=2)
    assert found.predict([(1, "c"), (29, "c")]).tolist() == [0, 1]
    joint = found.weights * stats.poisson.pmf(9, [theta[0] for theta in found.components])
    assert found.responsibilities([(9, "c")])[0] == pytest.approx(joint / joint.sum())
    assert found.lprs([(1, "c")]) == -math.inf < found.log_predictive([(1, "c")])
    with pytest.raises(DataError, match="index 1, column 1, is 'd'"):
        found.predict([(1, "a"), (1, "d")])


def test_the_predictive_distribution_sums_to_1():
    everything = [(count, label) for count in range(150) for label in "abc"]
    assert np.exp(fit(PAIRS, PAIR).log_predictive(everything)).sum() == pytest.approx(1)
    found, grid = fit(blobs(20, dim=1)[:, 0], m.Gaussian()), np.linspace(-30, 40, 3000)
    assert integrate.trapezoid(np.exp(found.log_predictive(grid)), grid) == pytest.approx(1)


@pytest.mark.parametrize("apart", [8, 1e6])
def test_the_predictive_density_is_near_the_truth_however_far_apart_the_clusters(apart):
    found, new = fit(blobs(gap=apart), PLANE, n_components=2), blobs(500, gap=apart, seed=1)
    truth = -1 - math.log(2 * math.tau)
    assert found.log_predictive(new).mean() == pytest.approx(truth, abs=0.1)


def test_on_few_items_it_beats_the_density_at_the_estimates():
    found = fit(blobs(8, dim=5), m.MultivariateGaussian(5), n_components=2)
    new = blobs(dim=5, seed=1)
    assert found.log_predictive(new).mean() > found.lprs(new).mean() + 1


def test_the_table_and_the_report_name_the_columns():
    table = pd.DataFrame(PAIRS, columns=["visits", "weight"])
    found = fit(table, PAIR, n_components=2)
    assert found.to_table()[1] == pytest.approx(
        {"component": 1, "weight": 0.4, "visits": 31, "weight.a": 0, "weight.b": 1, "weight.c": 0}
    )
    assert "visits: 31" in str(found)


def test_a_classifier_at_the_mle_is_quadratic_discriminant_analysis():
    xs, labels = blobs(30, gap=2, k=3)[5:], np.repeat(["c", "a", "b"], 30)[5:]
    classes = [xs[labels == label] for label in "abc"]
    joint = [
        math.log(len(own))
        + stats.multivariate_normal(own.mean(0), np.cov(own.T, ddof=0)).logpdf(xs)
        for own in classes
    ]
    for family, estimator in (Bare(PLANE), None), (PLANE, PLANE.mle):
        found = run(fit_classifier(xs, labels, family, estimator=estimator))
        assert found.labels == ("a", "b", "c")
        assert found.predict_proba(xs) == pytest.approx(special.softmax(joint, axis=0).T)
        assert found.predict(xs) == ["abc"[j] for j in np.argmax(joint, axis=0)]


def test_naive_bayes_on_a_mixed_table_with_missing_cells():
    birds = penguins()
    table = pd.DataFrame({name: birds[name] for name in birds.names if name != "species"})
    known = np.random.default_rng(0).random(len(table)) < 0.5
    found = run(fit_classifier(table[known], birds["species"][known], m.model_for(table)))
    shuffled = table[~known][table.columns[::-1]].assign(extra=0)
    assert np.mean(found.predict(shuffled) == birds["species"][~known]) > 0.95
    assert found.predict_proba(rows(table)).min() > 0
    assert found.predict_proba([(None,) * table.shape[1]])[0] == pytest.approx(
        found.mixture.weights
    )
    assert found == pickle.loads(pickle.dumps(found))
    assert "Gentoo" in str(found)


def test_weights_on_a_classifier_equal_repeated_rows():
    weights, labels = [2, 0, 1, 3, 1], list("xzxyy")
    weighted = run(fit_classifier(PAIRS, labels, PAIR, weights=weights))
    kept = np.repeat(range(5), weights)
    repeated = run(fit_classifier([PAIRS[i] for i in kept], [labels[i] for i in kept], PAIR))
    assert weighted.thetas == repeated.thetas
    assert weighted.predict_proba(PAIRS) == pytest.approx(repeated.predict_proba(PAIRS))


def test_classes_of_one_item_and_labels_of_mixed_types():
    found = run(fit_classifier([0.0, 5.0, 10.0], ["<b>", 1, (2, 3)], m.Gaussian()))
    assert found.predict([-1, 5, 11]) == ["<b>", 1, (2, 3)]
    assert "<b>" not in found._repr_html_()
    assert repr(found) == "<Classifier of 3 classes over 3 items>"
    with pytest.raises(DataError, match="one label for each component"):
        replace(found, labels=(1,))


@pytest.mark.parametrize(
    ("xs", "labels", "message"),
    [
        ([1, 2], ["a", None], "label at index 1 is missing"),
        ([1, 2], pd.Series([1.0, np.nan]), "label at index 1 is missing"),
        ([1, 2], ["a"], "1 labels for 2 items"),
        ([1, 2], [[1], [2]], "not hashable"),
        ([1, 2, 3], [1, [2], 3], "index 1 is .* not hashable"),
        ([1, 2, -3], list("aab"), "index 2 is -3"),
        ([], [], "no items"),
    ],
)
def test_bad_labels_and_items_are_named(xs, labels, message):
    with pytest.raises(DataError, match=message):
        run(fit_classifier(xs, labels, m.Poisson()))
