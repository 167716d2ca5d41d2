"""Where classes overlap, the data bounds the prior and does not fix it. The result must say so."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fmodel import DataError, DataWarning, ParameterError, datasets, run
from fmodel.pu import Prior, Rule, RuleSet, estimate_prior, evaluate, learn_rules
from fmodel.storage import dumps, loads


def world(chance, known, unlabeled, seed):
    """Positives, everyone, and a large test table with each row's chance of being positive."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(20_000, 5))
    positives = x[rng.random(len(x)) < chance(x)][:known]
    test = rng.normal(size=(20_000, 5))
    return positives, rng.normal(size=(unlabeled, 5)), test, chance(test)


def overlapping(x):
    """About 30% are positive, and no group is purely so."""
    return expit(1.1 * x[:, 0] + 0.5 * x[:, 1] - 1.1)


@pytest.fixture(scope="module")
def runs():
    worlds = [world(overlapping, 80, 450, seed) for seed in range(10)]
    with warnings.catch_warnings(action="ignore"):
        return [(run(learn_rules(*w[:2])), *w) for w in worlds]


def test_a_weak_signal_that_ranks_well_gives_rules(runs):
    ranked = [r for r, _, _, test, chance in runs if np.corrcoef(r.score(test), chance)[0, 1] > 0.7]
    assert len(ranked) >= 5
    assert all(rules.rules for rules in ranked)


def test_the_ranges_hold_the_true_precisions_nine_times_in_ten(runs):
    def holds(rules, test, chance):
        owners = rules.rule_of(test)
        ranges = [rule.probability_range for rule in (*rules.rules, rules.otherwise)]
        return all(
            low <= chance[owners == k].mean() <= high for k, (low, high) in enumerate(ranges)
        )

    assert sum(holds(rules, test, chance) for rules, _, _, test, chance in runs) >= 9
    assert sum(r.prior_lower <= chance.mean() <= r.prior_upper for r, *_, chance in runs) >= 9


def test_more_data_does_not_narrow_the_range_onto_a_group_that_only_looks_pure():
    def steps(x):
        return np.where(x[:, 0] > 0.3, 0.55, 0.17)

    for seed in range(3):
        positives, unlabeled, test, chance = world(steps, 600, 2000, seed)
        rules = run(learn_rules(positives, unlabeled))
        low, high = rules.rules[0].probability_range
        assert low < chance[rules.rule_of(test) == 0].mean() < high
        assert rules.prior_lower < chance.mean() < rules.prior_upper


def test_a_doubtful_prior_that_is_passed_in_keeps_its_range(runs):
    _, positives, unlabeled, *_ = runs[0]
    rules = run(learn_rules(positives, unlabeled, prior=Prior(0.4, 0.6, lower=0.2)))
    assert (rules.prior_lower, rules.prior, rules.prior_upper) == (0.2, 0.4, 0.6)
    assert rules.otherwise.precision_range is not None


def test_the_range_is_printed_and_tabled_with_a_note(runs):
    rules = runs[0][0]
    low, high = rules.rules[0].precision_range
    assert f"{np.floor(100 * low):.0f}% to {np.ceil(100 * high):.0f}%" in str(rules)
    assert "does not fix the prior" in str(rules)
    assert "does not fix the prior" in rules._repr_html_()
    first = rules.to_table()[0]
    assert first["precision_low"] == low < first["precision"] <= first["precision_high"] == high


def test_evaluate_spans_the_plausible_priors(runs):
    rules, positives, unlabeled, test, chance = runs[0]
    held_out = world(overlapping, 3000, 10_000, 99)[:2]
    result = run(evaluate(rules.predict, *held_out, prior=rules.prior))
    said = rules.predict(test)
    low, high = result.precision_interval
    assert low < chance[said].mean() < high
    low, high = result.error_interval
    assert low < np.where(said, 1 - chance, chance).mean() < high
    assert "does not fix the prior" in str(result)
    share = run(estimate_prior(positives, unlabeled))
    assert run(evaluate(lambda x: rules.predict(x), *held_out, prior=share)) == result
    known = run(evaluate(rules.predict, *held_out, prior=chance.mean()))
    assert known.notes == ()
    assert known.precision == pytest.approx(chance[said].mean(), abs=0.04)


def test_a_known_prior_leaves_no_range():
    rules = run(learn_rules(*world(overlapping, 200, 600, 0)[:2], prior=0.3))
    assert (rules.prior_lower, rules.otherwise.precision_range, rules.notes) == (None, None, ())


def test_much_data_with_a_pure_group_keeps_its_estimate_though_the_classes_overlap():
    def plateau(x):
        return np.where(x[:, 0] > 0.84, 1, 0.3)

    assert run(estimate_prior(*world(plateau, 2000, 3000, 0)[:2])).estimate == pytest.approx(
        0.44, abs=0.04
    )


def test_noise_seldom_gives_rules():
    with warnings.catch_warnings(action="ignore"):
        worlds = (
            world(lambda x: np.full(len(x), 0.5), known, 300, known) for known in range(4, 100, 12)
        )
        assert sum(bool(run(learn_rules(*w[:2])).rules) for w in worlds) <= 1


def test_the_range_of_a_negative_rule_is_that_of_its_negatives():
    assert Rule((), 0.5, 0.25, (0.125, 0.75)).precision_range == (0.25, 0.875)


@pytest.mark.parametrize("bad", [(), (0.1,), (0.3, 0.4), (0.1, 0.3, 0.4), (0.1, 2), [0.1, 0.3]])
def test_a_range_must_hold_its_probability(bad):
    with pytest.raises(DataError):
        Rule((), 0.5, 0.25, bad)


def test_a_lower_bound_cannot_pass_the_estimate(runs):
    with pytest.raises(DataError, match="below its lower bound"):
        Prior(0.2, 0.5, lower=0.3)
    with pytest.raises(DataError, match="below its lower bound"):
        replace(runs[0][0], prior_lower=0.99)


def marked_table(share, seed, size=2500):
    """One table with overlapping classes, in which half of the positives are marked."""
    rng = np.random.default_rng(seed)
    positive = rng.random(size) < share
    x = rng.normal(size=(size, 3)) + np.outer(positive, [1.2, 0.5, 0])
    return x, positive, positive & (rng.random(size) < 0.5)


@pytest.mark.filterwarnings("ignore:at this prior")
@pytest.mark.parametrize("share", [0.02, 0.06, 0.25, 0.6])
def test_the_range_runs_down_to_the_marked_share_and_holds_the_truth(share):
    x, positive, marked = marked_table(share, 0)
    prior = run(estimate_prior(x[marked], x))
    assert prior.lower == marked.mean() < positive.mean() < prior.upper
    others, truth, known = marked_table(share, 1, 20_000)
    result = run(evaluate(lambda x: x[:, 0] > 1, others[known], others, prior=prior))
    low, high = result.precision_interval
    assert low < truth[others[:, 0] > 1].mean() < high


def test_separate_samples_make_nothing_certain_even_if_their_rows_repeat():
    x, positive, _ = marked_table(0.05, 0, 6000)
    for table in (x, x > 0.5):
        assert run(estimate_prior(table[1000:][positive[1000:]], table[:1000])).lower == 0


def test_a_precision_that_assumes_a_pure_group_says_so():
    birds = pd.DataFrame(list(datasets.penguins()), columns=datasets.penguins().names)
    adelie, depth = (birds.species == "Adelie").to_numpy(), birds[["bill_depth_mm"]]
    tagged = depth[adelie & (np.arange(len(depth)) % 4 < 2)]
    rules = run(learn_rules(tagged, depth))
    assert adelie[rules.predict(depth)].mean() < 0.7
    for text in (str(rules), rules._repr_html_()):
        assert "at most 99%" in text
        assert "assume that the surest group holds no negatives" in text
    assert [rule["precision_is"] for rule in rules.to_table()] == ["at most", "at least"]
    assert "at most" in str(run(evaluate(rules.predict, tagged, depth, prior=rules.prior)))
    assert "at most" not in str(run(learn_rules(tagged, depth, prior=adelie.mean())))


@pytest.mark.parametrize(("share", "prior"), [(0.1, 0.06), (0.1, None), (0.4, None)])
def test_rules_for_a_share_select_it_and_show_their_lift(share, prior):
    x, _, marked = marked_table(0.06, 0, 4000)
    rules = run(learn_rules(x[marked], x, share=share, prior=prior))
    owners = rules.rule_of(x)
    for k, rule in enumerate(rules.to_table()):
        assert rule["lift"] == pytest.approx(marked[owners == k].mean() / marked.mean())
    others, positive, _ = marked_table(0.06, 1, 50_000)
    selected, best = rules.predict(others), others @ [1.2, 0.5, 0]
    assert selected.mean() == pytest.approx(share, rel=0.2)
    assert positive[selected].mean() > 0.85 * positive[best > np.quantile(best, 1 - share)].mean()
    assert run(loads(dumps(rules), RuleSet)) == rules


def test_a_share_that_no_rules_can_cover_is_reported():
    with pytest.warns(DataWarning, match="select 50.0% of everyone"):
        rules = run(learn_rules([[1]] * 200, [[1], [0]] * 200, share=0.1, prior=0.1))
    assert rules.predict([[1], [0]]).tolist() == [True, False]
    assert rules.to_sql() == "`x0` >= 1"
    assert isinstance(learn_rules([[1]], [[0]], share=10).failure(), ParameterError)
