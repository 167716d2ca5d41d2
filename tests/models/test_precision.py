"""The floating-point searches keep what the exact statistic does: tiny noise on steep trends."""

import numpy as np
import pytest

from fmodel import Bic, DataWarning, Evidence, models as m, run
from fmodel._engine import COST, costs_of, float_form, weigher
from fmodel.changepoint import segment
from fmodel.tree import grow_tree
from tests.paths import PATHS, forced


def trend(n, slopes, noise, offset=0.0, seed=0):
    """Rows (t, y) with equal stretches at these slopes, and a jump of 10 sd's in mid first one."""
    t = np.arange(float(n))
    y = np.repeat(slopes, n // len(slopes)).cumsum() + 10 * noise * (t >= n // len(slopes) // 2)
    return np.column_stack([t, y + np.random.default_rng(seed).normal(0, noise, n)]) + offset


def nearly_collinear(closeness):
    a, b, c = np.random.default_rng(1).normal(size=(3, 60))
    return np.column_stack([a, a + closeness * b, b + (c + 10 * (np.arange(60) >= 30)) / 1e3])


LINE, KNOWN = m.LinearRegression(1), m.LinearRegression(1, sd=1e-3)
HARD = {
    "steep": (LINE, trend(60, [1e5], 1e-3)),
    "steep, known sd": (KNOWN, trend(60, [1e5], 1e-3)),
    "far off": (LINE, trend(60, [1e4], 1e-3, offset=1e9)),
    "slopes": (LINE, trend(72, [1e5, -3e4, 0], 1e-3)),
    "slopes, known sd": (KNOWN, trend(72, [1e5, -3e4, 7e5], 1e-3)),
    "through 0": (m.LinearRegression(1, False), np.add(trend(60, [1e5], 1e-3), [1, 0])),
    "two levels": (LINE, trend(60, [1], 1e-3) + np.outer(np.arange(60) >= 45, [0, 1e8])),
    "close features": (m.LinearRegression(2), nearly_collinear(1e-4)),
    "close columns": (m.MultivariateGaussian(3), nearly_collinear(1e-7)),
    "far columns": (m.MultivariateGaussian(3), nearly_collinear(1) + 1e11),
    "steep columns": (m.MultivariateGaussian(2), trend(60, [1], 1e-2)),
}
every_case = pytest.mark.parametrize("name", HARD)
pytestmark = pytest.mark.filterwarnings("ignore:.*nearly a linear function")


@every_case
def test_the_cost_of_every_stretch_is_the_exact_one(name):
    model, xs = HARD[name]
    model = model.calibrated(xs)
    form, places = float_form(model, xs), np.arange(len(xs))
    for start, stop in [(0, 9), (2, 24), (10, 40), (26, 45), (31, 60), (0, 60)]:
        s, inside = model.ss(xs[start:stop]), (start <= places) & (places < stop)
        expected, state = model.ll(s, model.mle(s)), weigher(form)(inside * 1.0)
        costs = costs_of(form, np.column_stack([state, form.state(s)]), COST)
        assert form.log_bases() @ inside - costs == pytest.approx(expected, rel=1e-9, abs=0.01)
        assert model.ll(s, form.mle(state)) == pytest.approx(expected, rel=1e-9, abs=0.01)


@pytest.mark.parametrize(
    ("name", "criterion"),
    [*((name, Bic()) for name in HARD), ("steep", Evidence()), ("slopes, known sd", Evidence())],
    ids=str,
)
def test_every_path_finds_the_same_changes_and_the_same_tree(name, criterion):
    model, xs = HARD[name]
    found = set()
    for path in PATHS if name.startswith(("steep,", "slopes")) else PATHS[:2]:
        with forced(path):
            changes = run(segment(xs, model, criterion=criterion)).changes
        with forced("numpy" if path == "compiled" else path):
            tree = run(grow_tree(np.arange(len(xs))[:, None], xs, model, criterion=criterion))
        found.add((tuple(changes), tuple(tree.predict(np.arange(len(xs))[:, None]))))
    assert len(found) == 1


@pytest.mark.parametrize("model", [LINE, KNOWN], ids=["fitted", "known"])
def test_a_small_jump_on_a_long_trend_is_found(model):
    assert list(run(segment(trend(100_000, [1], 1e-3), model)).changes) == [50_000]


def test_a_tree_tells_apart_steep_lines_whose_rows_are_mixed():
    rng = np.random.default_rng(2)
    x, (kind, small) = rng.uniform(0, 1e6, 400), rng.integers(0, 2, (2, 400))
    rows = np.column_stack([x, (1 + kind) * x + small / 100 + rng.normal(0, 1e-3, 400)])
    features = np.column_stack([kind, small])
    tree = run(grow_tree(features, rows, LINE, criterion=Bic()))
    assert [theta.sd for theta in tree.predict(features)] == pytest.approx([1e-3] * 400, rel=0.3)


def test_too_many_steep_slopes_give_a_warning():
    with pytest.warns(DataWarning, match="may lose its noise"):
        float_form(LINE, trend(800, 1e5 * np.arange(40), 1e-3))


def test_noise_that_no_covariance_can_hold_gives_a_warning_and_one_floor():
    xs = nearly_collinear(1e-7)[:, :2]
    with pytest.warns(DataWarning, match="column 0 is so nearly a linear function"):
        model = m.MultivariateGaussian(2).calibrated(xs)
    wide, narrow = (model.mle(model.ss(rows)).covariance for rows in (xs, xs[xs[:, 0] > 0.5]))
    assert np.linalg.eigvalsh(narrow)[0] == pytest.approx(np.linalg.eigvalsh(wide)[0], rel=1e-3)


def test_a_column_of_times_does_not_hide_the_noise_of_another():
    model, xs = m.MultivariateGaussian(2), trend(60, [1], 1e-2)
    assert model.calibrated(xs).mle(model.ss(xs[:30])) == model.mle(model.ss(xs[:30]))
