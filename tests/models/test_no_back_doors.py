"""A class of public members alone gets from every learner what the model inside it gets."""

import numpy as np
import pandas as pd
import pytest

from fmodel import (
    Bayesian,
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
from fmodel.changepoint import (
    binary_segment,
    change_intervals,
    change_posterior,
    monitor,
    penalty_path,
    segment,
)
from fmodel.hmm import Hmm, fit_hmm
from fmodel.mixture import Quadratic, fit_classifier, fit_mixture, fit_mixture_kd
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


def posteriors(xs, model):
    found = attempt(lambda: run(change_posterior(xs[::3], model, rate=0.05)).probabilities)
    path = run(penalty_path(xs[::3], model, low=5, high=10))
    return found, [step.segmentation.segments for step in path]


def doubts(xs, model):
    model = model.calibrated(xs)
    s, hmm = model.ss(xs), Hmm.of(model, [1], [[1]], [model.mle(model.ss(xs))])
    laws = m.predictive(model, s), hmm.forecast(xs, 1)
    quantiles = [attempt(law.quantile, 0.3) for law in laws]
    return repr(m.uncertainty(model, s)), quantiles, laws[0].lprs(xs).tolist()


def points(xs, model):
    """The learners that take the items for points, if the model has a bell."""
    family = model if isinstance(model, Quadratic) else m.missing(model)
    learn = fit_mixture_kd if isinstance(model, Quadratic) else fit_mixture
    return run(learn(xs, family, n_components=2)).components


def combined(xs, model):
    rows = list(zip("ab" * (N // 2), xs, strict=True))
    families = (m.given("ab", model), rows), (m.both(model, m.missing(model)), xs)
    return [run(binary_segment(items, family, changes=1)).segments for family, items in families]


LEARNERS = [searches, tree, forest, mixtures, chain, streams, posteriors, doubts, points, combined]


@pytest.mark.parametrize(("case", "wrap"), WRAPPED)
@pytest.mark.filterwarnings("ignore::fmodel.DataWarning")
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_wrapper_gets_the_same_answers(learner, wrap, case):
    def answers(model):
        try:
            return learner(data(case), model)
        except ValueError as error:
            assert learner in (chain, mixtures, doubts, points), error  # noqa: PT017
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


@each_wrapper
def test_a_wrapper_of_a_gaussian_gets_compiled_em_and_keeps_the_cells_of_partial_rows(wrap):
    rng = np.random.default_rng(0)
    xs, rows = rng.normal([0, 5], 1, (200_000, 2)).ravel(), rng.normal(size=(60, 2))
    rows[::7, 0] = np.nan

    def fits(one, two):
        large = run(fit_mixture(xs, one, n_components=2, restarts=1, max_iter=30))
        return large.components, run(fit_mixture(rows, m.missing(two), n_components=1)).components

    models = m.Gaussian(), m.MultivariateGaussian(2)
    assert fits(*map(wrap, models)) == fits(*models)


class Doubled(Forwarding):
    """A Poisson whose theta is half the rate. It forwards all but its likelihood."""

    def lpr(self, theta, x):
        return self.inner.lpr(2 * theta, x)

    def ll(self, s, theta):
        return self.inner.ll(s, 2 * theta)

    def mle(self, s):
        return self.inner.mle(s) / 2


@pytest.mark.parametrize("wrap", [lambda model: model, Forwarding, lifted])
def test_nothing_that_rests_on_a_replaced_likelihood_is_forwarded(wrap):
    model, xs = wrap(Doubled(m.Poisson())), [2] * 20 + [20] * 20
    assert [part.theta for part in run(segment(xs, model)).segments] == [1, 10]
    assert run(grow_tree({"at": range(40)}, xs, model)).predict({"at": [0, 39]}) == [1, 10]
    law = m.predictive(model, model.ss([6] * 50))
    assert (law.mean, law.sd) == pytest.approx((6, 6**0.5))
    assert not isinstance(model, Bayesian)
    with pytest.raises(CapabilityError, match="takes lprs from a model whose likelihood"):
        run(fit_mixture(xs, model))


def test_standard_errors_are_those_of_the_wrappers_own_likelihood():
    model = m.Categorical("ab")
    share, _ = m.uncertainty(Tempered(model), model.ss(["a", "b"] * 50))
    assert share["se"] == pytest.approx(0.5, rel=1e-3)


def test_a_wrapper_of_a_lifted_model_is_still_calibrated_on_weights():
    xs, weights, model = [1.0, 2.0, 4.0], [5, 1, 0], m.Gaussian()
    found = run(grow_tree({"a": xs}, xs, Forwarding(lifted(model)), weights=weights)).model
    assert found.model == model.calibrated_on(xs, weights)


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
