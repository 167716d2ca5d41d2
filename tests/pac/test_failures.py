"""Whatever goes wrong is a Failure that gives the cause, through every learner and reduction."""

import itertools
import math

import numpy as np
import pytest
from returns.io import IOFailure, IOSuccess

from fmodel import FmodelError, LimitError, ParameterError, pac, run
from tests.pac.worlds import CLASSES, SKEWED, TARGETS, failure

F, MU = TARGETS["dnf"], SKEWED
SQ = pac.dnf_learner(4, 2)
POSQ = pac.sq_to_posq(SQ, pac.dnf_weight(4, 2))
CPCN = pac.sq_to_cpcn(SQ, draws=500, max_noise=0.02)
POSEX = pac.posq_to_posex(POSQ, draws=500)
GOOD = {
    pac.Stat: pac.exact_stat(F, MU),
    pac.PositiveStat: pac.exact_positive_stat(F, MU),
    pac.UnlabeledStat: pac.exact_unlabeled_stat(MU),
    pac.Examples: pac.examples(F, MU),
    pac.NoisyExamples: pac.noisy_examples(F, MU, eta_plus=0, eta_minus=0),
    pac.PositiveExamples: pac.positive_examples(F, MU),
    pac.UnlabeledExamples: pac.unlabeled_examples(MU),
}
STATS, POINTS = (pac.PositiveStat, pac.UnlabeledStat), (pac.PositiveExamples, pac.UnlabeledExamples)
FROM_QUERIES = {
    "dnf_learner": (SQ, [pac.Stat]),
    "decision_list_learner": (pac.decision_list_learner(4, 2), [pac.Stat]),
    "dnf_weight": (pac.dnf_weight(4, 2), STATS),
    "decision_list_weight": (pac.decision_list_weight(4, 2), STATS),
    "sq_to_posq": (POSQ, STATS),
    "posq_to_sq": (pac.posq_to_sq(POSQ), [pac.Stat]),
    "posq_with_known": (pac.posq_with_known(POSQ, MU), STATS[:1]),
}
FROM_EXAMPLES = {
    "sq_to_cpcn": (CPCN, [pac.NoisyExamples]),
    "cpcn_to_posex": (pac.cpcn_to_posex(CPCN), POINTS),
    "posq_to_posex": (POSEX, POINTS),
    "posex_to_pac": (pac.posex_to_pac(POSEX), [pac.Examples]),
    "posex_with_known": (pac.posex_with_known(POSEX, GOOD[POINTS[1]]), POINTS[:1]),
    "cnf_learner": (pac.cnf_learner(4, 2), POINTS[:1]),
    "parity_learner": (pac.parity_learner(4), POINTS[:1]),
}
LEARNERS = FROM_QUERIES | FROM_EXAMPLES


def outcomes(name, spoil):
    """The learner's outcome with each of its oracles spoiled in turn."""
    learn, kinds = LEARNERS[name]
    for bad in kinds:
        good = getattr(GOOD[bad], "ask" if name in FROM_QUERIES else "draw")
        spoiled = bad(lambda *request, good=good: spoil(run(good(*request))))
        oracles = [spoiled if kind is bad else GOOD[kind] for kind in kinds]
        yield learn(*oracles, *[0.1] * (1 + (name in FROM_EXAMPLES)))


@pytest.mark.parametrize("name", LEARNERS)
def test_epsilon_and_delta_out_of_range(name):
    learn, kinds = LEARNERS[name]
    options = dict.fromkeys(["epsilon", "delta"][: 1 + (name in FROM_EXAMPLES)], 0.1)
    for option, value in itertools.product(options, [0, 1, -0.1, math.nan, math.inf, "0.1", None]):
        cause = failure(learn(*map(GOOD.get, kinds), **options | {option: value}))
        assert isinstance(cause, ParameterError)
        assert f"{option} must be strictly between 0 and 1, not {value!r}" in str(cause)


@pytest.mark.parametrize("name", LEARNERS)
def test_an_oracles_own_failure_comes_back_as_it_is(name):
    down = FmodelError("the database is down")
    assert all(failure(outcome) is down for outcome in outcomes(name, lambda _: IOFailure(down)))


@pytest.mark.parametrize("name", LEARNERS)
def test_a_bug_in_an_oracle_propagates(name):
    with pytest.raises(ZeroDivisionError):
        list(outcomes(name, lambda _: 1 / 0))


@pytest.mark.parametrize("name", FROM_QUERIES)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: a, "not an Effect"),
        (lambda a: IOFailure("no"), "failed: 'no'"),
        (lambda a: IOSuccess(a[:-1]), "answered in shape"),
        (lambda a: IOSuccess(a[:, None]), "answered in shape"),
        (lambda a: IOSuccess(0.5), "answered in shape ()"),
        (lambda a: IOSuccess(a * np.nan), "answered nan to query 0"),
        (lambda a: IOSuccess(a + 5), "it must give a probability"),
        (lambda a: IOSuccess(["many"] * len(a)), "it must give numbers"),
    ],
)
def test_an_answer_in_the_wrong_shape(name, spoil, message):
    for cause in map(failure, outcomes(name, spoil)):
        assert isinstance(cause, pac.OracleError)
        assert message in str(cause)


@pytest.mark.parametrize("name", FROM_EXAMPLES)
@pytest.mark.parametrize(
    "spoil", [lambda x: x[:-1], lambda x: x[:0], lambda x: x[:, :3], lambda x: 2 * x, np.ravel]
)
def test_a_draw_in_the_wrong_shape(name, spoil):
    def spoiled(drawn):
        return IOSuccess((spoil(drawn[0]), drawn[1]) if isinstance(drawn, tuple) else spoil(drawn))

    for cause in map(failure, outcomes(name, spoiled)):
        assert "must have shape" in str(cause) or "is 2" in str(cause)


def test_oracles_in_the_wrong_order():
    cause = failure(POSQ(GOOD[pac.UnlabeledStat], GOOD[pac.PositiveStat], 0.1))
    assert "expected an oracle of kind PositiveStat, not UnlabeledStat" in str(cause)


@pytest.mark.parametrize("name", ["dnf_weight", "decision_list_weight", "sq_to_posq"])
def test_a_target_without_weight(name):
    zeros = pac.PositiveStat(lambda q, t: GOOD[pac.PositiveStat].ask(q, t).map(np.zeros_like))
    for positive in pac.exact_positive_stat(pac.Dnf(), MU), zeros:
        assert "μ(f)" in str(failure(LEARNERS[name][0](positive, GOOD[pac.UnlabeledStat], 0.1)))


def test_positives_that_stop_coming_are_no_hang():
    rows = itertools.chain([([1, 1, 1, 1], 1)] * 200, itertools.repeat(([0, 0, 0, 0], 0)))
    cause = failure(pac.posex_to_pac(POSEX)(pac.Examples(pac.examples_from(rows)), 0.1, 0.1))
    assert "gave 0 positives" in str(cause)


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("f", [pac.Parity([1, 2, 3]), lambda points: points.sum(axis=1) > 3])
def test_a_target_outside_the_class(kind, f):
    cause = failure(CLASSES[kind][0](7, 2)(pac.exact_stat(f, pac.Distribution.uniform(7)), 0.02))
    assert isinstance(cause, pac.OutsideClassError)
    assert "the target is not a 2-" in str(cause)


@pytest.mark.parametrize("kind", CLASSES)
def test_an_oracle_that_answers_at_random_is_no_hang(kind):
    rng = np.random.default_rng(0)
    liar = pac.Stat(
        lambda q, t: GOOD[pac.Stat].ask(q, t).map(lambda a: rng.uniform(0.2, 1, len(a)))
    )
    assert isinstance(failure(CLASSES[kind][0](4, 2)(liar, 0.1)), pac.OutsideClassError)


@pytest.mark.parametrize(("n", "k", "many"), [(100, 4, "64,053,201"), (10**9, 10**9, "more than")])
def test_too_many_monomials(n, k, many):
    for learner, weight in CLASSES.values():
        for outcome in (
            learner(n, k)(GOOD[pac.Stat], 0.1),
            weight(n, k)(*map(GOOD.get, STATS), 0.1),
        ):
            assert isinstance(failure(outcome), LimitError)
            assert f"there are {many}" in str(failure(outcome))


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (lambda: pac.dnf_learner(0, 2)(GOOD[pac.Stat], 0.1), "n must be"),
        (lambda: pac.dnf_learner(4, 1.5)(GOOD[pac.Stat], 0.1), "k must be"),
        (lambda: pac.dnf_learner(5, 2)(GOOD[pac.Stat], 0.1), "shape (m, 5), not (16, 4)"),
        (lambda: pac.sq_to_cpcn(SQ, max_noise=0.5)(GOOD[pac.NoisyExamples], 0.1, 0.1), "max_noise"),
        (lambda: pac.sq_to_cpcn(SQ, draws=-1)(GOOD[pac.NoisyExamples], 0.1, 0.1), "draws must"),
        (lambda: pac.posex_to_pac(POSEX)(GOOD[pac.Examples], 1e-12, 0.1), "search for positives"),
    ],
)
def test_options_out_of_range(outcome, message):
    assert message in str(failure(outcome()))
