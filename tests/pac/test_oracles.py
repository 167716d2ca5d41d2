import itertools
import math

import numpy as np
import pytest
from scipy.stats import binom

from fmodel import DataError, LimitError, ParameterError, pac, run
from fmodel.pac._sampling import draw_sample
from tests.pac.worlds import SKEWED, TARGETS, cube, failure

F, MU = TARGETS["dnf"], SKEWED
LABELS = F(MU.points)


def queries(points, labels):
    return np.vstack([labels, points.T & labels, points.T & ~labels])


def truth(labels, weights):
    return queries(MU.points, labels) @ weights / weights.sum()


KINDS = {
    "labelled": (pac.exact_stat(F, MU), truth(LABELS, MU.weights)),
    "positive": (pac.exact_positive_stat(F, MU), truth(LABELS, MU.weights * LABELS)),
    "unlabeled": (pac.exact_unlabeled_stat(MU), truth(LABELS | True, MU.weights)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_stat_is_exact_or_wrong_by_its_whole_tolerance(kind):
    oracle, expected = KINDS[kind]
    np.testing.assert_allclose(run(oracle.ask(queries, 0.5)), expected)
    for direction, signs in {"up": {1}, "down": {-1}, "random": {1, -1}}.items():
        worst = pac.worst_case(oracle, direction=direction)
        assert type(worst) is type(oracle)
        assert set(((run(worst.ask(queries, 0.01)) - expected) / 0.01).round(9)) == signs


@pytest.mark.parametrize("kind", [*KINDS, "noisy"])
def test_every_sampled_answer_is_within_its_tolerance_but_for_delta(kind):
    exact, expected = KINDS.get(kind, KINDS["labelled"])
    options = {"noise": (0.4, 0.1)} if kind == "noisy" else {}
    misses = 0
    for seed in range(20):
        source = {
            "labelled": pac.examples(F, MU, seed=seed),
            "positive": pac.positive_examples(F, MU, seed=seed),
            "unlabeled": pac.unlabeled_examples(MU, seed=seed),
            "noisy": pac.noisy_examples(F, MU, eta_plus=0.4, eta_minus=0.1, seed=seed),
        }[kind]
        oracle = pac.sampled(source, delta=0.1, **options)
        assert type(oracle) is type(exact)
        misses += any(abs(run(oracle.ask(queries, t)) - expected).max() > t for t in (0.1, 0.03))
    assert misses <= 2


def test_the_risks_of_all_batches_sum_to_at_most_delta():
    source, usage = pac.recorded(pac.examples(F, MU))
    oracle, risk = pac.sampled(source, delta=0.05), 0
    for _ in range(30):
        before = usage().draws
        run(oracle.ask(queries, 0.2))
        risk += 2 * 9 * math.exp(-2 * (usage().draws - before - 1) * 0.2**2)
    assert 0.04 < risk <= 0.05


def test_the_sample_size_suffices_for_a_fair_coin():
    size = pac.sample_size(0.05, 0.01, queries=10)
    assert 10 * 2 * binom.cdf(0.45 * size, size, 0.5) <= 0.01


def test_a_sample_past_the_limit_is_refused_before_any_draw():
    source, usage = pac.recorded(pac.examples(F, MU))
    for tolerance, needed in (1e-3, "2,191,014"), (1e-10, "2.19e+20"), (1e-200, "inf"):
        refusal = failure(pac.sampled(source, delta=0.05, max_draws=1000).ask(queries, tolerance))
        assert isinstance(refusal, LimitError)
        assert f"needs {needed} draws, and the limit is 1,000" in str(refusal)
    assert usage() == pac.Usage()


def test_with_draws_one_sample_answers_everything():
    source, usage = pac.recorded(pac.examples(F, MU))
    oracle = pac.sampled(source, delta=0.05, draws=500)
    assert np.array_equal(run(oracle.ask(queries, 1e-9)), run(oracle.ask(queries, 0.5)))
    assert usage().draws == 500


@pytest.mark.parametrize("n", [1, 7, 8, 63, 64, 70])
def test_a_sample_keeps_the_frequencies_of_its_examples(n, monkeypatch):
    monkeypatch.setattr("fmodel.pac._sampling.CHUNK", 64)
    rng = np.random.default_rng(n)
    points, labels = rng.random((1000, n)) < 1 / (n + 1), rng.random(1000) < 0.5
    sample = draw_sample(pac.Examples(pac.examples_from(points, labels)), 1000)
    assert len(sample.counts) == len(np.unique(np.column_stack([points, labels]), axis=0))
    np.testing.assert_allclose(sample.shares(queries), queries(points, labels).mean(axis=1))


def test_noise_flips_each_class_at_its_own_rate():
    points, labels = run(pac.noisy_examples(F, MU, eta_plus=0.3, eta_minus=0.1).draw(40_000))
    assert (~labels[F(points)]).mean() == pytest.approx(0.3, abs=0.015)
    assert labels[~F(points)].mean() == pytest.approx(0.1, abs=0.015)


def test_a_seed_repeats_an_oracle_but_kinds_are_independent():
    first, again = (run(pac.unlabeled_examples(MU, seed=3).draw(50)) for _ in range(2))
    other = run(pac.positive_examples(pac.Monomial(), MU, seed=3).draw(50))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_users_rows_are_each_drawn_once_and_none_is_lost_by_running_dry(streamed):
    points, labels = cube(3), np.arange(8) % 3 == 0
    draw = pac.points_from(iter(points) if streamed else points)
    pairs = (zip(points, labels, strict=True),) if streamed else (points, labels)
    draw_pairs = pac.examples_from(*pairs)
    for source in draw, draw_pairs:
        run(source(5))
        assert "4 more rows were asked for after 5, and it has 8" in str(failure(source(4)))
    assert np.array_equal(run(draw(3)), points[5:])
    assert all(map(np.array_equal, run(draw_pairs(3)), (points[5:], labels[5:])))


def test_a_table_can_be_resampled_for_ever():
    points, labels = run(pac.examples_from(MU.points, LABELS, replace=True)(1000))
    assert np.array_equal(F(points), labels)
    assert len(np.unique(points, axis=0)) == 16


def test_recording_counts_and_changes_no_answer():
    worst = pac.worst_case(pac.exact_stat(F, MU), direction="down")
    oracle, usage = pac.recorded(worst)
    for tolerance in 0.5, 0.01, 0.1:
        assert np.array_equal(*(run(o.ask(queries, tolerance)) for o in (oracle, worst)))
    assert usage() == pac.Usage(calls=3, queries=27, tolerance=0.01)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"calls": 1}, "calls to 2, and the budget is 1"),
        ({"queries": 17}, "queries to 18, and the budget is 17"),
        ({"tolerance": 0.1}, "tolerance of 0.01, and the budget allows none finer than 0.1"),
    ],
)
def test_a_budget_allows_up_to_its_limit(limit, message):
    oracle = pac.budgeted(pac.exact_stat(F, MU), **limit)
    run(oracle.ask(queries, 0.1))
    assert message in str(failure(oracle.ask(queries, 0.01)))


def test_a_refused_draw_costs_nothing():
    source, usage = pac.recorded(pac.examples(F, MU))
    oracle = pac.budgeted(source, draws=10)
    assert isinstance(failure(oracle.draw(11)), LimitError)
    run(oracle.draw(10))
    assert usage() == pac.Usage(calls=1, draws=10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pac.exact_positive_stat(pac.Dnf(), MU).ask(queries, 0.1), "μ(f) = 0"),
        (lambda: pac.positive_examples(pac.Dnf(), MU).draw(1), "μ(f) = 0"),
        (lambda: pac.noisy_examples(F, MU, eta_plus=0.5, eta_minus=0).draw(1), "eta_plus"),
        (lambda: pac.noisy_examples(F, MU, eta_plus=0, eta_minus=-0.1).draw(1), "eta_minus"),
        (lambda: pac.examples(F, MU).draw(-1), "not -1"),
        (lambda: pac.exact_stat(F, MU).ask(lambda x, y: y, 0.1), "shape (q, 16), not (16,)"),
        (lambda: pac.sampled(pac.fair_coins(2), delta=1).ask(queries, 0.1), "delta"),
        (lambda: pac.sampled(pac.fair_coins(2), delta=0.1, draws=0).ask(queries, 0.1), "draws"),
        (lambda: pac.points_from([[0, 3]])(1), "is 3"),
        (lambda: pac.points_from(itertools.repeat([1]), replace=True)(1), "not a stream"),
        (lambda: pac.examples_from(cube(2))(1), "is not a pair"),
        (lambda: pac.examples_from(cube(2), [1, 0])(1), "shape (4,), not (2,)"),
    ],
)
def test_bad_input_is_a_failure(call, message):
    cause = failure(call())
    assert isinstance(cause, DataError)
    assert message in str(cause)


@pytest.mark.parametrize("tolerance", [0, -1, 1.5, math.nan, "0.1"])
def test_a_tolerance_out_of_range_is_a_failure(tolerance):
    exact = pac.exact_stat(F, MU)
    sampled = pac.sampled(pac.examples(F, MU), delta=0.1)
    for oracle in exact, pac.worst_case(exact), pac.budgeted(exact), sampled:
        assert "tolerance must be" in str(failure(oracle.ask(queries, tolerance)))


def test_an_option_that_would_be_ignored_is_refused():
    with pytest.raises(ParameterError, match="only calls and draws"):
        pac.budgeted(pac.fair_coins(2), queries=5)
    with pytest.raises(ParameterError, match="needs noise="):
        pac.sampled(pac.noisy_examples(F, MU, eta_plus=0.1, eta_minus=0), delta=0.1)
