"""``plot_alarms`` draws each alarm where it was raised."""

import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from fmodel.changepoint import Alarm
from fmodel.core import DataError
from fmodel.plot import plot_alarms

ALARMS = [Alarm(3, 1, 0.0, 1.0, 12.0), Alarm(7, 7, 1.0, 9.0, 30.0)]


def drawn(data, alarms=ALARMS, **options):
    ax = plot_alarms(data, alarms, ax=Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def test_an_alarm_is_a_line_with_shade_back_to_its_change():
    ax = drawn(list(range(9)), iter(ALARMS))
    assert [line[0, 0] for line in ax.collections[0].get_segments()] == [3, 7]
    assert [(shade.get_x(), shade.get_width()) for shade in ax.patches] == [(1, 2), (7, 0)]
    assert (ax.get_title(), drawn([1, 2], ()).get_title()) == ("2 alarms", "No alarm")


def test_a_frame_gives_the_dates_and_the_names():
    days = pd.date_range("2025-01-01", periods=9)
    ax = drawn(pd.DataFrame({"$a^$": range(9), "_b": 1.0, "text": "x"}, index=days))
    assert ax.collections[0].get_segments()[0][0, 0] == date2num(days[3])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "$a^$",
        "_b",
        "alarm",
        "since the change",
    ]


@pytest.mark.parametrize(
    ("size", "options", "words"),
    [
        (5, {}, "from its first item"),
        (9, {"index": [1, 2]}, "2 labels for 9 items"),
        (9, {"alarms": [3, 7]}, "Alarm, not the int"),
    ],
)
def test_what_does_not_fit_is_refused(size, options, words):
    with pytest.raises(DataError, match=words):
        drawn(list(range(size)), **options)
