"""A class of public members alone gets from every learner what the model inside it gets."""

import numpy as np
import pandas as pd
import pytest

from fmodel import (
    CapabilityError,
    Evidence,
    describe,
    fading,
    models as m,
    rolling,
    run,
    stack,
    with_merge,
    with_mle,
)
from fmodel.changepoint import binary_segment, change_intervals, monitor, segment
from fmodel.hmm import fit_hmm
from fmodel.mixture import fit_classifier, fit_mixture
from fmodel.tree import grow_forest, grow_tree
from tests.models.registry import CASES
from tests.wrappers import Forwarding, wrapped

N = 90
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def lifted(model):
    return with_merge(model, model.merge_ss)


each_wrapper = pytest.mark.parametrize("wrap", [wrapped, Forwarding, lifted])
WRAPPED = [pytest.param(case, wrapped, id=case.name) for case in CASES] + [
    pytest.param(case, wrap, id=f"{case.name}-{wrap.__name__}")
    for case in CASES
    for wrap in (Forwarding, lifted)
    if case.name in ("gaussian", "categorical", "product")
]


def data(case):
    """Items in two regimes: those that are likely under theta, and then the others."""
    xs = case.draw(np.random.default_rng(0), N)
    order = np.argsort(case.model.lprs(case.theta, xs), kind="stable")
    return [xs[i] for i in order]


def attempt(function, *arguments):
    try:
        return np.asarray(function(*arguments)).tolist()
    except CapabilityError:
        return "no such capability"


def searches(xs, model):
    found = run(segment(xs, model))
    greedy = run(binary_segment(xs, model, changes=2, criterion=Evidence()))
    intervals = run(change_intervals(xs, model, greedy))
    return (
        found.segments,
        found.cost,
        greedy.segments,
        greedy.cost,
        intervals,
        repr(found.to_table()),
    )


def tree(xs, model):
    features = np.column_stack([np.arange(N), np.arange(N) % 7])
    grown = run(grow_tree(features, xs, model, weights=1 + np.arange(N) % 2))
    predictions = (attempt(f, features) for f in (grown.predict_proba, grown.predict_mean))
    return repr(grown.to_table()), grown.log_predictive(features, xs).tolist(), *predictions


def forest(xs, model):
    features = np.column_stack([np.arange(N), np.arange(N) % 7])
    grown = run(grow_forest(features, xs, model, n_trees=2, max_depth=1))
    return grown.log_predictive(features[:3], xs[:3]).tolist()


def mixtures(xs, model):
    mixture = run(fit_mixture(xs, model, n_components=2))
    classifier = run(fit_classifier(xs, np.arange(N) * 2 // N, model))
    shares = mixture.responsibilities(xs), classifier.predict_proba(xs)
    return mixture.components, mixture.log_likelihood, *(own.tolist() for own in shares)


def chain(xs, model):
    hmm = run(fit_hmm(xs, model, n_states=2))
    return hmm.states, hmm.predict(xs).tolist()


def streams(xs, model):
    _, alarms = run(monitor(model, quiet=xs[30:] + xs[30:])).step(xs * 3)
    windows = list(rolling(xs, model, lambda s: s, window=20))
    steps = list(fading(xs, model, lambda s: s, half_life=9))
    return alarms, windows, steps, stack(xs, model).windows(20).costs().tolist()


@pytest.mark.parametrize(("case", "wrap"), WRAPPED)
@pytest.mark.filterwarnings("ignore::fmodel.DataWarning")
@pytest.mark.parametrize("learner", [searches, tree, forest, mixtures, chain, streams])
def test_a_wrapper_gets_the_same_answers(learner, wrap, case):
    def answers(model):
        try:
            return learner(data(case), model)
        except ValueError as error:
            assert learner is chain or learner is mixtures, error  # noqa: PT017
            return type(error)

    assert answers(wrap(case.model)) == answers(case.model)


@each_wrapper
def test_a_wrapper_of_a_table_model_names_and_fills_its_columns(wrap):
    table = pd.DataFrame({"x": [0.0, 1, 2, None, 50, 51, 52, 53], "c": [*"aaaabbb", None]})
    model = m.model_for(table)
    own, other = (run(fit_mixture(table, f, n_components=2)) for f in (model, wrap(model)))
    assert other.to_table() == own.to_table()
    assert other.impute(table).equals(own.impute(table))


class Tempered(Forwarding):
    """It forwards ``stack``, which knows nothing of the new likelihood."""

    def lpr(self, theta, x):
        return self.inner.lpr(theta, x) / 100

    def ll(self, s, theta):
        return self.inner.ll(s, theta) / 100

    def calibrated(self, xs):
        return Tempered(self.inner.calibrated(xs))


def test_a_wrapper_that_changes_the_likelihood_does_not_get_the_inner_costs():
    xs = [0, 1, 0, 1, 0, 1, 9, 8, 9, 8, 9, 8]
    assert run(segment(xs, m.Poisson())).changes == (6,)
    assert run(segment(xs, Tempered(m.Poisson()))).changes == ()
    own = stack(xs, m.Poisson()).running().costs()
    assert stack(xs, Tempered(m.Poisson())).running().costs() == pytest.approx(own / 100)


def test_a_new_mle_loses_the_stack_and_a_new_merge_keeps_it():
    model = m.Poisson()
    assert hasattr(with_merge(model, model.merge_ss), "stack")
    fixed = with_mle(model, lambda s: 3.0, dof=0)
    assert not hasattr(fixed, "stack")
    assert list(stack([1, 8], fixed).thetas()) == [3.0, 3.0]


@each_case
def test_a_theta_is_named_numbers_and_back(case):
    said = describe(case.model)
    numbers = said.numbers(case.theta)
    again = said.numbers(said.with_numbers(case.theta, list(numbers.values())))
    assert again == pytest.approx(numbers)
    assert len(numbers) >= case.model.dof
