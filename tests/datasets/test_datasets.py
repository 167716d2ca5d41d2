from collections import Counter

import numpy as np
import pytest

from fmodel import datasets, rows


def test_the_nile_has_its_published_means():
    nile = datasets.nile()
    assert nile.years.tolist() == list(range(1871, 1971))
    assert (nile.flow[:28].mean(), nile.flow[28:].mean()) == pytest.approx((1097.75, 849.972))


def test_tic_tac_toe_has_its_published_counts():
    game = datasets.tic_tac_toe()
    assert (len(set(game.boards)), game.wins.sum()) == (958, 626)
    assert not game.points.flags.writeable


def test_the_penguins_have_their_published_counts():
    table = datasets.penguins()
    species = Counter(name for (name,) in rows(table, ["species"]))
    assert species == {"Adelie": 152, "Gentoo": 124, "Chinstrap": 68}
    assert np.isnan(table["body_mass_g"]).sum() == 2
