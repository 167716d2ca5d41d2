import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fmodel import Bic, CapabilityError, DataError, Penalty, datasets, models as m, rows, run
from fmodel.mixture import fit_classifier
from fmodel.sklearn import (
    ForestClassifier,
    ForestRegressor,
    MixtureModel,
    RuleClassifier,
    TreeClassifier,
    TreeRegressor,
)
from fmodel.storage import StorageError, dumps
from fmodel.tree import grow_tree

PENGUINS = pd.DataFrame(
    dict(zip(datasets.penguins().names, datasets.penguins().columns, strict=True))
)
FEATURES, SPECIES = PENGUINS.drop(columns="species"), PENGUINS["species"]
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        TreeClassifier(),
        TreeRegressor(),
        ForestClassifier(n_trees=5),
        ForestRegressor(n_trees=5),
        MixtureModel(2),
        RuleClassifier(max_rules=2),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks_all_pass(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed == {}
    assert len(results) > 35


def test_stumps_can_be_boosted_though_their_weights_sum_to_one():
    x = np.random.default_rng(0).random((300, 2))
    y = (x[:, 0] > 0.3) & (x[:, 0] < 0.7)
    assert AdaBoostClassifier(TreeClassifier(max_depth=1)).fit(x, y).score(x, y) == 1


def test_a_forests_out_of_bag_score_is_near_its_cross_validated_one():
    scores = cross_val_score(forest := ForestClassifier(n_trees=40), FEATURES, SPECIES, cv=FOLDS)
    assert scores.mean() > 0.97
    assert forest.fit(FEATURES, SPECIES).oob_score_ == pytest.approx(scores.mean(), abs=0.02)


def test_a_frame_with_text_and_missing_cells_is_cross_validated_as_it_is():
    assert FEATURES.isna().any(axis=None)
    assert cross_val_score(TreeClassifier(), FEATURES, SPECIES, cv=FOLDS).mean() > 0.92


@pytest.mark.parametrize(
    "container", [pd.DataFrame, pl.from_pandas, lambda x: x.to_numpy().tolist()]
)
def test_the_classifier_is_the_tree_that_grow_tree_gives(container):
    fitted = TreeClassifier().fit(container(FEATURES), SPECIES)
    tree = run(grow_tree(FEATURES, SPECIES, m.Categorical(sorted(set(SPECIES)))))
    assert (fitted.predict_proba(container(FEATURES)) == tree.predict_proba(FEATURES)).all()
    assert fitted.feature_importances_.sum() == pytest.approx(1)


def test_a_grid_search_over_a_pipeline_tries_criteria_and_models():
    known = PENGUINS.dropna(subset="body_mass_g")
    scaled = make_column_transformer(
        (StandardScaler(), ["bill_length_mm"]), remainder="passthrough"
    ).set_output(transform="pandas")
    grid = {
        "treeregressor__criterion": [Bic(), Penalty(1e9)],
        "treeregressor__model": [None, m.Gamma()],
    }
    search = GridSearchCV(
        make_pipeline(scaled, TreeRegressor()), grid, cv=FOLDS, error_score="raise"
    )
    search.fit(known.drop(columns="body_mass_g"), known["body_mass_g"])
    assert search.best_params_["treeregressor__criterion"] == Bic()
    assert search.best_score_ > 0.75


def test_a_clone_has_the_options_and_nothing_learned():
    copy = clone(TreeRegressor(m.Poisson(), max_depth=1).fit([[0], [1]], [0, 9]))
    assert (copy.model, copy.max_depth, hasattr(copy, "tree_")) == (m.Poisson(), 1, False)


def test_a_mixture_finds_the_species_from_measurements_with_missing_cells():
    found = MixtureModel(3).fit_predict(FEATURES.filter(regex="_mm$|_g$"))
    assert adjusted_rand_score(SPECIES, found) > 0.9


def test_a_category_that_only_the_test_fold_holds_counts_as_missing():
    fitted = MixtureModel(2).fit(FEATURES)
    unseen, blank = FEATURES[:5].assign(island="Atlantis"), FEATURES[:5].assign(island=None)
    assert (fitted.score_samples(unseen) == fitted.score_samples(blank)).all()
    assert np.isfinite(cross_val_score(MixtureModel(2), FEATURES, cv=FOLDS)).all()


def test_a_family_of_one_number_reads_the_only_column():
    counts = np.random.default_rng(0).poisson(np.repeat([1, 30], 50))[:, None]
    assert MixtureModel(family=m.Poisson()).fit(counts).n_components_ == 2


@pytest.mark.parametrize("average", [True, False])
def test_rules_find_the_positives_that_were_not_marked(average):
    gentoo = (SPECIES == "Gentoo").to_numpy()
    marked = gentoo & (np.random.default_rng(0).random(len(gentoo)) < 0.5)
    fitted = RuleClassifier(average=average).fit(FEATURES, marked.astype(int))
    assert (fitted.predict(FEATURES) == gentoo).mean() > 0.93
    assert roc_auc_score(gentoo, fitted.predict_proba(FEATURES)[:, 1]) > 0.95


def test_the_columns_of_rows_are_found_by_name():
    table = rows(FEATURES)
    fitted = TreeClassifier().fit(table, SPECIES)
    assert (fitted.predict(rows(table, table.names[::-1])) == fitted.predict(table)).all()


def test_a_missing_target_is_named():
    with pytest.raises(DataError, match="index 1 of y is None"):
        TreeClassifier().fit([[0], [1]], pd.Series(["a", None]))


def test_storing_an_estimator_points_to_its_result():
    with pytest.raises(StorageError, match="store its tree_"):
        dumps(TreeClassifier())


@pytest.mark.parametrize("kind", [TreeClassifier, TreeRegressor])
def test_masked_targets_and_weights_are_refused(kind):
    x, masked = np.arange(4.0)[:, None], np.ma.masked_equal([1, 2, 9, 2], 9)
    with pytest.raises(DataError, match="index 2"):
        kind().fit(x, masked)
    with pytest.raises(DataError, match="weight at index 2"):
        kind().fit(x, [1, 2, 1, 2], sample_weight=masked)


def test_one_sample_weight_stands_for_all_rows():
    one, each = (TreeClassifier().fit(FEATURES, SPECIES, w) for w in (2, [2] * len(SPECIES)))
    assert one.tree_ == each.tree_


def test_an_unfitted_tree_has_no_importances():
    with pytest.raises(NotFittedError):
        _ = TreeRegressor().feature_importances_


def test_a_regressor_predicts_in_the_units_of_its_targets_or_refuses():
    ages, pay = [[age] for age in range(20)], np.linspace(4000, 6000, 20)
    for model in m.on(math.log, m.Gaussian()), m.missing(m.on(math.log, m.Gaussian())):
        with pytest.raises(CapabilityError, match="function of y"):
            TreeRegressor(model).fit(ages, pay).predict(ages)
    found = TreeRegressor(m.missing(m.Gaussian())).fit(ages, pay).predict(ages)
    assert found.mean() == pytest.approx(5000, rel=0.01)


@pytest.mark.parametrize(("known", "given"), [([1, 2], ["1", "2"]), (["1", "2"], [1, 2])])
def test_numbers_and_their_texts_are_not_taken_for_unseen_categories(known, given):
    table, later = pd.DataFrame({"c": pd.Categorical(known * 20)}), pd.DataFrame({"c": given})
    labels = [0, 1] * 20
    for predict in (
        MixtureModel(1).fit(table).predict,
        TreeClassifier().fit(table, labels).predict,
        run(fit_classifier(table, labels, m.model_for(table))).predict,
    ):
        with pytest.raises(DataError):
            predict(later)
