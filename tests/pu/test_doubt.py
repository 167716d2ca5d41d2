"""Where classes overlap, the data bounds the prior and does not fix it. The result must say so."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from fmodel import DataError, run
from fmodel.pu import Prior, Rule, estimate_prior, evaluate, learn_rules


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
