"""A column that never varied tells nothing of a row's class or component."""

from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from fmodel import DataError, models as m, run
from fmodel.hmm import fit_hmm
from fmodel.mixture import fit_classifier
from fmodel.storage import dumps, loads
from tests.mixture.data import fit

RARE = (np.arange(200) % 10 == 0) * 1
XS = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 0.5], [0, 1]] + 4 * RARE[:, None]
NEW = np.array([[-1, 0], [2, 2.5], [2.5, 2], [5, 4]])
FAMILIES = {
    "table": m.model_for,
    "missing table": lambda xs: m.missing(m.model_for(xs)),
    "both": lambda xs: m.both(*(m.on(itemgetter(j), m.Gaussian()) for j in range(xs.shape[1]))),
    "full": lambda xs: m.MultivariateGaussian(xs.shape[1]),
    "diagonal": lambda xs: m.MultivariateGaussian(xs.shape[1], "diagonal"),
    "missing": lambda xs: m.missing(m.MultivariateGaussian(xs.shape[1])),
    "product": lambda xs: m.missing(m.product(*[m.Gaussian()] * xs.shape[1])),
    "nested": lambda xs: m.product(m.MultivariateGaussian(xs.shape[1] - 1), m.Gaussian()),
}


def padded(xs, value):
    return np.insert(xs, [0, 1, 1], value, axis=1)


@pytest.mark.parametrize("make", FAMILIES.values(), ids=list(FAMILIES))
@pytest.mark.parametrize("constant", [0, 1234.1])
def test_a_classifier_answers_as_if_the_column_were_not_there(make, constant):
    expected = run(fit_classifier(XS, RARE, make(XS))).predict_proba(NEW)
    wide = padded(XS, constant)
    found = run(fit_classifier(wide, RARE, make(wide)))
    for step in 0, 1e-6, 1, 1e9:
        assert found.predict_proba(padded(NEW, constant + step)) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["table", "full"])
@pytest.mark.parametrize("constant", [0, 1234.1])
def test_a_mixture_judges_a_row_by_the_other_columns(name, constant):
    wide = padded(XS, constant)
    found = fit(wide, FAMILIES[name](wide), n_components=2)
    joint = np.log(found.weights)[:, None] + np.zeros(len(NEW))
    for row, theta in zip(joint, found.components, strict=True):
        if name == "full":
            block = theta.covariance[np.ix_([1, 4], [1, 4])]
            row += stats.multivariate_normal(theta.mean[[1, 4]], block).logpdf(NEW)
        else:
            parts = theta["x1"], theta["x4"]
            row += stats.norm([t.mean for t in parts], [t.sd for t in parts]).logpdf(NEW).sum(1)
    for step in 0, 1, 1e9:
        shares = found.responsibilities(padded(NEW, constant + step))
        assert shares == pytest.approx(special.softmax(joint, axis=0).T)
    assert found.lprs(padded(NEW, constant + 1)).max() < -1e6


def test_constant_labels_are_left_out_too_and_are_still_checked():
    table = pd.DataFrame({"flag": False, "x": XS[:, 0], "town": "Lille"})
    table["town"] = pd.Categorical(table["town"], ["Lille", "Clayton"])
    found = run(fit_classifier(table, RARE, m.model_for(table)))
    expected = run(fit_classifier(XS[:, 0], RARE, m.Gaussian())).predict_proba([2.0])
    for own in found, run(loads(dumps(found), type(found))):
        assert own.predict_proba([{"town": "Clayton", "x": 2, "flag": True}]) == pytest.approx(
            expected
        )
    with pytest.raises(DataError, match="'Paris'"):
        found.mixture.predict([(False, 2, "Paris")])


@pytest.mark.parametrize("name", ["missing", "product"])
def test_rows_that_lack_cells_are_judged_in_the_same_way(name):
    holed, new = XS.copy(), np.array([[2.5, np.nan], [2, 2]])
    holed[::7, 1] = np.nan
    narrow, wide = (
        run(fit_classifier(xs, RARE, FAMILIES[name](xs))) for xs in (holed, padded(holed, 3))
    )
    assert wide.predict_proba(padded(new, 4)) == pytest.approx(narrow.predict_proba(new), abs=1e-4)


def test_where_nothing_varied_the_classes_keep_their_shares():
    found = run(fit_classifier(np.zeros(200), RARE, m.Gaussian()))
    assert found.predict_proba([0, 1]) == pytest.approx(np.array([[0.9, 0.1]] * 2))


def test_a_column_that_is_constant_only_within_each_class_decides():
    table = np.column_stack([XS[:, 0], RARE])
    for make in m.model_for, FAMILIES["full"]:
        assert run(fit_classifier(table, RARE, make(table))).predict([(1, 1), (3, 0)]) == [1, 0]


@pytest.mark.parametrize("name", ["table", "both", "full"])
def test_a_hidden_markov_model_judges_a_row_by_the_other_columns(name):
    wide = padded(XS, 7.1)
    hmm = run(fit_hmm(wide, FAMILIES[name](wide), n_states=2, restarts=1))
    expected = hmm.responsibilities(padded(NEW, 7.1))
    assert expected[[0, -1]].round().tolist() == [[0, 1], [1, 0]]
    assert hmm.responsibilities(padded(NEW, 1e9)) == pytest.approx(expected)
