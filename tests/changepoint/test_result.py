import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fmodel import Penalty, models as m, run
from fmodel.changepoint import auto_segment, binary_segment, segment
from tests.changepoint.series import X

DAYS = pd.date_range("2024-01-01", periods=40, tz="Europe/Paris")
SEARCHES = [
    lambda xs, **options: segment(xs, m.Gaussian(), **options),
    lambda xs, **options: binary_segment(xs, m.Gaussian(), **options),
    auto_segment,
]


@pytest.mark.parametrize("search", SEARCHES)
def test_labels_come_from_the_index_by_position(search):
    dated = run(search(pd.Series(X, index=DAYS)))
    assert (dated.changes, dated.labels) == ((22,), (DAYS[22],))
    assert run(search(pd.Series(np.r_[0, X])[1:])).labels == (23,)
    assert run(search(X, index=pd.Series(DAYS, index=range(5, 45)))).labels == (DAYS[22],)
    assert run(search(pl.Series(X), index=pl.Series(range(100, 140)))).labels == (122,)
    assert run(search(X.tolist())).labels == (22,)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_result_is_a_value(search):
    labels = np.arange(40)
    found = run(search(X, index=labels))
    labels += 1
    assert found.index[22] == 22
    assert found == pickle.loads(pickle.dumps(found)) == run(search(X))
    assert hash(found) == hash(run(search(X)))
    assert found != run(search(X, index=labels))


def test_segments_carry_the_exact_statistic_and_estimate():
    found = run(segment(X, m.Gaussian()))
    assert [s.ss for s in found.segments] == [m.Gaussian().ss(X[:22]), m.Gaussian().ss(X[22:])]
    assert [s.theta for s in found.segments] == [m.GaussianTheta(0, 0.5), m.GaussianTheta(5, 0.5)]


def test_it_prints_as_a_table():
    found = run(segment(pd.Series(X, index=DAYS.tz_localize(None)), m.Gaussian()))
    assert repr(found) == "Segmentation(changes=(22,), cost=40.0983)"
    assert str(found).splitlines() == [
        "1 change in 40 items under Gaussian(resolution=1.0); cost 40.0983",
        "start  stop       first        last  mean   sd",
        "    0    22  2024-01-01  2024-01-22     0  0.5",
        "   22    40  2024-01-23  2024-02-09     5  0.5",
    ]


def test_a_long_result_prints_its_ends_and_tabulates_whole():
    found = run(segment(np.arange(500) * 10.0, m.GaussianMean(1), criterion=Penalty(1)))
    assert len(str(found).splitlines()) == 23
    assert len(repr(found)) < 100
    assert pd.DataFrame(found.to_table())["theta"].tolist() == list(range(0, 5000, 10))


def test_parameters_get_columns_of_their_own_and_text_stays_text():
    colours = ["<b>"] * 22 + ["start"] * 18
    frame = pd.DataFrame({"x": X, "colour": colours}, index=[f"<i>{i}" for i in range(40)])
    found = run(segment(frame, m.product(m.Gaussian(), m.Categorical(["<b>", "start"]))))
    assert list(found.to_table()[0])[2:] == [
        "first",
        "last",
        "x.mean",
        "x.sd",
        "colour.<b>",
        "colour.start",
    ]
    assert "<b>" not in found._repr_html_()
    assert "&lt;i&gt;22" in found._repr_html_()
    alone = run(segment(colours, m.Categorical(["<b>", "start"]))).to_table()[1]
    assert (alone["start"], alone["theta.start"]) == (22, 1)
