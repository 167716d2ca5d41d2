import io
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from scipy import stats

from fmodel import DataError, LimitError, inc_learn, models as m, plot, run
from fmodel.changepoint import auto_segment, segment
from fmodel.mixture import fit_mixture
from fmodel.pu import Prior, learn_rules
from fmodel.tree import grow_tree

HOSTILE = r"_$\frac{<b>$"  # mathtext would refuse to draw this, and a legend would drop it
COUNTS = [1, 0, 2, 1, 9, 12, 8, 11]


def drawn_text(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return "\n".join(text.get_text() for text in ax.figure.findobj(Text))


def test_segments_stand_at_their_dates_on_the_given_axes():
    series = pd.Series(COUNTS, index=pd.date_range("2020-01-01", periods=8))
    _, given = pyplot.subplots()
    ax = plot.plot_segments(series, run(segment(series, m.Poisson())), intervals=[(4, 5)], ax=given)
    assert ax is given
    assert ax.lines[-1].get_ydata() == pytest.approx([1, 1, np.nan, 10, 10, np.nan], nan_ok=True)
    assert ax.lines[-1].get_xdata()[3] == np.datetime64("2020-01-05")
    assert len(ax.patches) == 1


def test_a_trend_is_drawn_as_lines_that_ignore_outliers():
    t = np.arange(200.0)
    series = np.where(t < 100, t, 300 - t) + np.random.default_rng(0).normal(size=200)
    series[50] = 5000
    ax = plot.plot_segments(series, run(auto_segment(series)))
    assert ax.lines[-1].get_ydata()[[0, 1, 3, 4]] == pytest.approx([0, 99, 200, 101], abs=1)


def test_estimates_get_a_line_for_each_number():
    model = m.MultivariateGaussian(1)
    ax = plot.plot_estimates(inc_learn([[[1], [3]], [[8]]], model, model.mle), index=[10, 20])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "mean[0]",
        "covariance[0, 0]",
    ]
    assert ax.lines[0].get_xydata().tolist() == [[10, 2], [20, 4]]


def test_a_mixtures_curves_are_its_weighted_densities():
    mixture = run(fit_mixture(COUNTS, m.Poisson(), n_components=2))
    x, y = plot.plot_mixture(COUNTS, mixture).lines[0].get_data()
    assert y == pytest.approx(mixture.weights[0] * stats.poisson.pmf(x, mixture.components[0]))


def test_rows_are_scattered_by_component_with_their_gaps_left_out():
    rows = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat(
        [[0, 0], [20, 20]], [40, 20], 0
    )
    rows[0, 0] = np.nan
    mixture = run(fit_mixture(rows, m.missing(m.MultivariateGaussian(2)), n_components=2))
    dots = plot.plot_mixture(rows, mixture).collections
    assert sorted(len(own.get_offsets()) for own in dots) == [20, 39]


def test_a_deep_tree_is_cut_short():
    tree = run(grow_tree({"x": range(80)}, np.repeat([0, 30, 90, 200], 20), m.Poisson()))
    assert "split further" in drawn_text(plot.plot_tree(tree, max_depth=1))
    assert drawn_text(plot.plot_tree(tree, max_depth=0)).count("80 rows") == 1


def test_a_rules_bar_is_its_coverage():
    rules = run(learn_rules({"x": range(75, 100)}, {"x": range(100)}))
    positive, negative = (bars[0].get_width() for bars in plot.plot_rules(rules).containers)
    assert positive + negative == pytest.approx(rules.rules[0].coverage)


def test_a_doubtful_rules_bar_shows_its_range():
    rules = run(
        learn_rules({"x": range(75, 100)}, {"x": range(100)}, prior=Prior(0.2, 0.25, (), 0.1))
    )
    low, high = rules.rules[0].probability_range
    widths = [bars[0].get_width() for bars in plot.plot_rules(rules).containers]
    assert widths == pytest.approx([0.25 * low, 0.25 * (high - low), 0.25 * (1 - high)])


def test_users_text_stays_text():
    table = pd.DataFrame({HOSTILE: COUNTS, "b": COUNTS}, index=[f"{HOSTILE}{i}" for i in range(8)])
    pair = m.product(m.Poisson(), m.Poisson())
    labels = m.Categorical([HOSTILE, "b"])
    everyone = {HOSTILE: [HOSTILE, "b"] * 50}
    for ax in [
        plot.plot_segments(table, run(segment(table, pair))),
        plot.plot_segments(table[HOSTILE], run(segment(table[HOSTILE], m.Poisson()))),
        plot.plot_estimates(inc_learn([["b"]], labels, labels.mle)),
        plot.plot_mixture(table, run(fit_mixture(table, pair))),
        plot.plot_tree(run(grow_tree(everyone, everyone[HOSTILE], labels))),
        plot.plot_rules(run(learn_rules({HOSTILE: [HOSTILE] * 50}, everyone))),
    ]:
        assert HOSTILE in drawn_text(ax)


def test_misuse_says_what_to_do(monkeypatch):
    outcome = segment(COUNTS, m.Poisson())
    with pytest.raises(DataError, match=r"run\(...\)"):
        plot.plot_segments(COUNTS, outcome)
    with pytest.raises(DataError, match="data that was searched"):
        plot.plot_segments(COUNTS[1:], run(outcome))
    with pytest.raises(DataError, match="no column of numbers"):
        plot.plot_segments(["a"] * 8, run(outcome))
    monkeypatch.setattr("fmodel.plot._series._MOST_ESTIMATES", 10)
    with pytest.raises(LimitError, match="islice"):
        plot.plot_estimates(itertools.count())


def test_columns_get_lanes_and_lone_values_get_dots():
    xs = np.column_stack([COUNTS, np.multiply(COUNTS, 1000.0)])
    xs[[1, 3], 1] = np.nan
    ax = plot.plot_segments(xs, run(segment(xs, m.product(*[m.missing(m.Poisson())] * 2))))
    first, second = ax.lines[0], ax.lines[3]
    assert np.ptp(first.get_ydata()) == pytest.approx(0.9)
    assert np.nanmax(second.get_ydata()) == pytest.approx(-0.55)
    assert second.get_markevery()[[0, 2, 4]].tolist() == [True, True, False]


def test_without_matplotlib_the_error_says_what_to_install():
    code = "import sys; sys.modules['matplotlib'] = None; import fmodel.plot"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'the "plot" extra' in done.stderr
