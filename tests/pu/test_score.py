"""The average of the plausible lists: its arithmetic, its ranking, and its stored size."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import mannwhitneyu

from fmodel import DataError, ParameterError, run
from fmodel.pu import Ensemble, IsMissing, RuleSet, Threshold, _posterior, learn_rules
from fmodel.storage import dumps, loads


def leads(n, seed):
    """The chance of buying rises smoothly with income, and is higher in one town."""
    rng = np.random.default_rng(seed)
    income, town = rng.normal(size=n), rng.choice(["Lille", "Rome", "Oslo", None], n)
    chance = expit(2.5 * income + 2 * (town == "Rome") - 2)
    size = pd.Categorical(rng.choice([*"SML"], n), [*"SML"], ordered=True)
    return (
        pd.DataFrame({"income": income, "town": town, "size": size}),
        rng.random(n) < chance,
        chance,
    )


def auc(scores, truth):
    return mannwhitneyu(scores[truth], scores[~truth]).statistic / truth.sum() / (~truth).sum()


@pytest.fixture(scope="module")
def rules():
    pool, bought, _ = leads(1000, 0)
    return run(learn_rules(pool[bought], leads(1500, 1)[0]))


def test_scores_rank_nearly_as_the_true_chances_do_and_better_than_the_rules(rules):
    table, bought, chance = leads(4000, 2)
    scores = rules.score(table)
    assert auc(scores, bought) > auc(chance, bought) - 0.02
    assert auc(scores, bought) > auc(rules.predict_proba(table), bought) + 0.03
    assert np.abs(scores - chance).mean() < 0.08


def test_a_score_is_the_mean_rate_of_the_first_rule_met_in_each_list(rules, monkeypatch):
    monkeypatch.setattr(_posterior, "_BLOCK", 70)
    table, ensemble = leads(150, 3)[0], replace(rules.ensemble, factor=0.5)
    one_rule = (replace(rules.otherwise, conditions=(c,)) for c in ensemble.conditions)
    met = [replace(rules, rules=(r,), ensemble=None).rule_of(table) == 0 for r in one_rule]

    def rate(listed, row):
        return next(rate for body, rate in listed if all(met[i][row] for i in body))

    means = [np.mean([rate(listed, row) for listed in ensemble.lists]) for row in range(150)]
    assert replace(rules, ensemble=ensemble).score(table) == pytest.approx(0.5 * np.array(means))
    assert rules.score(table[:0]).shape == (0,)


def test_a_stored_rule_set_scores_alike_and_one_without_lists_by_its_rules(rules):
    table = leads(50, 4)[0]
    loaded = run(loads(dumps(rules), RuleSet))
    assert loaded == rules
    assert (loaded.score(table) == rules.score(table)).all()
    assert (replace(rules, ensemble=None).score(table) == rules.predict_proba(table)).all()


@pytest.mark.filterwarnings("ignore::fmodel.DataWarning")
def test_many_long_categories_are_stored_in_under_a_megabyte():
    rng = np.random.default_rng(0)
    names = np.array([f"{'商品' * 30}{i}" for i in range(4000)], dtype=object)
    codes = np.minimum(rng.geometric(0.01, (3000, 4)), rng.integers(4000, size=(3000, 4)))
    codes[::2, 3] = rng.integers(4000, size=1500)
    table, positive = pd.DataFrame(names[codes]), (codes[:, 0] % 3 == 0) | (codes[:, 3] % 5 == 0)
    rules = run(learn_rules(table[positive], table))
    assert len(dumps(rules)) < 10**6
    assert auc(rules.score(table), positive) > 0.75


def test_max_rules_shortens_the_rules_but_not_the_lists_that_score():
    rows = np.random.default_rng(0).random((3000, 8)) < 0.4
    positive = (rows[:, ::2] & rows[:, 1::2]).any(axis=1)
    short = run(learn_rules(rows[:1500][positive[:1500]], rows[1500:], max_rules=2))
    assert len(short.rules) == 2
    assert ((short.score(rows) > 0.5) == positive).all()
    for bad in (0, 2.5, 10**6):
        assert isinstance(learn_rules(rows, rows, max_rules=bad).failure(), ParameterError)


@pytest.mark.parametrize(
    "fields",
    [
        {"conditions": ("age > 3",)},
        {"lists": ()},
        {"lists": ((),)},
        {"lists": ((((0,), 0.5),),)},
        {"lists": ((((1,), 0.5), ((), 0.5)),)},
        {"lists": ((((-1,), 0.5), ((), 0.5)),)},
        {"lists": ((((), 1.5),),)},
        {"factor": 0},
    ],
)
def test_an_ensemble_checks_its_fields(fields):
    with pytest.raises((DataError, ParameterError)):
        replace(Ensemble((IsMissing("town"),), ((((0,), 0.5), ((), 0.5)),)), **fields)


def test_an_ensemble_must_fit_the_schema(rules):
    with pytest.raises(DataError, match="fits no column"):
        replace(rules, ensemble=Ensemble((Threshold("town", 1),), ((((), 0.5),),)))
