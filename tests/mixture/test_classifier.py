"""Classifiers of small classes, of many classes and of word counts."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn.metrics import log_loss
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB

from fmodel import DataError, DataWarning, models as m, run
from fmodel.mixture import fit_classifier, fit_mixture
from fmodel.storage import dumps, loads
from tests.wrappers import wrapped

R = np.random.default_rng
FIFTY = np.repeat(range(50), 3)
NEAR_TWENTIES = 20.0 * FIFTY + np.tile([-1, 0, 1], 50)


def accuracy(classifier, xs, labels):
    return np.mean(np.equal(classifier.predict(xs), labels))


def texts(n, seed, shares=None):
    chances = np.exp(R(0).normal(0, 0.35, (4, 2000))) / np.arange(1, 2001)
    labels = R(seed).choice(4, n, p=shares)
    return R(seed).multinomial(60, (chances / chances.sum(axis=1, keepdims=True))[labels]), labels


@pytest.mark.parametrize("shares", [None, [0.6, 0.25, 0.1, 0.05]])
def test_word_counts_beat_adding_one(shares):
    (xs, labels), (new, truth) = texts(400, 1, shares), texts(600, 2, shares)
    ours = run(fit_classifier(sparse.csr_array(xs), labels, m.Multinomial(2000)))
    theirs = MultinomialNB().fit(xs, labels)
    assert accuracy(ours, new, truth) >= max(accuracy(theirs, new, truth), 0.75)
    assert log_loss(truth, ours.predict_proba(new)) < log_loss(truth, theirs.predict_proba(new))
    assert run(loads(dumps(ours), object)).predict_proba(new) == pytest.approx(
        ours.predict_proba(new)
    )


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.csc_array])
def test_sparse_counts_give_the_answers_of_dense_ones(kind):
    xs, model = R(0).poisson(0.6, (30, 7)), m.Multinomial(7)
    theta, labels, weights = model.mle(model.ss(xs)), np.arange(30) % 3, R(1).random(30)
    assert model.ss(kind(xs)) == model.ss(xs)
    assert model.lprs(theta, kind(xs)) == pytest.approx(
        stats.multinomial.logpmf(xs, xs.sum(1), theta)
    )
    for family in model, m.missing(model), m.MultivariateGaussian(7):
        a, b = (run(fit_classifier(own, labels, family, weights=weights)) for own in (xs, kind(xs)))
        assert b.predict_proba(kind(xs)) == pytest.approx(a.predict_proba(xs))
    xs[11, 5] = -2
    with pytest.raises(DataError, match="index 11, column 5, is -2"):
        run(fit_classifier(kind(xs), labels, model))


def test_a_matrix_too_large_to_write_out_stays_sparse():
    labels, words = np.arange(12_000) % 2, R(0).integers(0, 10_000, (12_000, 10))
    places = np.repeat(range(12_000), 10), (words + 10_000 * labels[:, None]).ravel()
    xs = sparse.coo_array((np.ones(120_000), places), shape=(12_000, 20_000))
    assert accuracy(run(fit_classifier(xs, labels, m.Multinomial(20_000))), xs, labels) == 1


@pytest.mark.parametrize(
    ("model", "xs"),
    [
        (m.Multinomial(3), R(0).poisson(2, (20, 3))),
        (m.MultivariateGaussian(3), R(0).normal(size=(20, 3))),
        (m.MultivariateGaussian(30), R(0).normal(size=(80, 30))),
        (m.MultivariateGaussian(3, "spherical"), R(0).normal(size=(20, 3))),
        (m.product(m.Gaussian(), m.Poisson()), R(0).poisson(3, (20, 2))),
    ],
    ids=["counts", "full", "wide", "spherical", "product"],
)
def test_a_classifier_is_bayes_rule_on_differences_of_evidence(model, xs):
    model, labels = m.with_prior(model, model.ss(xs[::2])), np.arange(len(xs)) % 2
    gains = [
        [model.log_evidence(model.add_ss(s, [x])) - model.log_evidence(s) for x in xs[:3]]
        for s in (model.ss(xs[::2]), model.ss(xs[1::2]))
    ]
    found = run(fit_classifier(xs, labels, model))
    assert found.predict_proba(xs[:3]) == pytest.approx(special.softmax(gains, axis=0).T)
    assert found.mixture.log_predictive(xs[:3]) == pytest.approx(special.logsumexp(gains, 0, b=0.5))


@pytest.mark.parametrize(("size", "gap", "least"), [(5, 3, 1), (15, 6 / 20**0.5, 0.99)])
def test_classes_with_fewer_rows_than_columns(size, gap, least):
    labels, truth = np.repeat([0, 1], size), np.repeat([0, 1], 1000)
    xs, new = (R(0).normal(gap * own[:, None], 1, (len(own), 20)) for own in (labels, truth))
    assert (
        accuracy(run(fit_classifier(xs, labels, m.MultivariateGaussian(20))), new, truth) >= least
    )


@pytest.mark.parametrize("weight", [1, 1e9, 1e15])
@pytest.mark.parametrize("model", [m.Gaussian(), wrapped(m.Gaussian()), m.Gamma()], ids=type)
def test_many_narrow_classes_at_any_weight(model, weight):
    xs = NEAR_TWENTIES + 5
    found = run(fit_classifier(xs, FIFTY, model, weights=np.full(150, weight)))
    assert accuracy(found, xs, FIFTY) == 1


def test_huge_weights_give_the_probabilities_of_the_mle():
    xs, labels, model = R(0).normal(size=40), np.arange(40) % 2, m.Gaussian()
    heavy = run(fit_classifier(xs, labels, model, weights=np.full(40, 1e15)))
    plain = run(fit_classifier(xs, labels, model, estimator=model.mle))
    assert heavy.predict_proba(xs) == pytest.approx(plain.predict_proba(xs), abs=1e-4)


def test_a_mixture_of_narrow_clusters_predicts_with_their_own_spread():
    xs = R(0).normal(np.repeat([0, 1000, 2000], 30))
    found = run(fit_mixture(xs, m.Gaussian(), n_components=3))
    assert found.log_predictive(R(1).normal(1000, 1, 200)).mean() == pytest.approx(-2.52, abs=0.1)


def test_an_unseen_category_counts_as_missing():
    table = pd.DataFrame({"kg": [4, 5, 30, 25], "coat": ["a", "a", "b", "b"]})
    found = run(fit_classifier(table, list("ccdd"), m.model_for(table)))
    new = pd.DataFrame({"coat": ["b", "z", "a"], "kg": [12, 13, 14]})
    with pytest.warns(DataWarning, match="'coat'.*'z', in 1 of 3 rows"):
        chances = found.predict_proba(new)
    assert chances == pytest.approx(found.predict_proba(new.assign(coat=["b", None, "a"])))
    coded = table.assign(coat=pd.Categorical([1, 1, 2, 2]))
    with pytest.raises(DataError, match="'1'"):
        run(fit_classifier(coded, list("ccdd"), m.model_for(coded))).predict([(4, "1")])


def test_no_matrix_of_rows_by_classes_is_held():
    labels = np.repeat(range(400), 40)
    xs = R(0).normal(10.0 * labels)
    tracemalloc.start()
    right = accuracy(run(fit_classifier(xs, labels, m.Gaussian())), xs, labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert right > 0.999
    assert peak < 8 * 400 * len(xs)


def test_many_categories_and_rare_flags_do_as_well_as_adding_one():
    (xs, labels), (new, truth) = texts(400, 1), texts(400, 2)
    words = [
        R(0).permuted([np.repeat(range(2000), x) for x in own], axis=1)[:, :20] for own in (xs, new)
    ]
    flags = [1 * (own[:, :150] > 0) for own in (xs, new)]
    for part, peer, (known, unknown) in [
        (m.Categorical(range(2000)), CategoricalNB(min_categories=2000), words),
        (m.Bernoulli(), BernoulliNB(), flags),
    ]:
        ours = run(fit_classifier(known, labels, m.product(*[part] * known.shape[1])))
        theirs = peer.fit(known, labels).predict_proba(unknown)
        assert log_loss(truth, ours.predict_proba(unknown)) < 1.02 * log_loss(truth, theirs)
