"""A huge fill value does not blur the clusters among the other values."""

import numpy as np
import pytest

from fmodel import models as m
from tests.mixture.data import agreement, blobs, fit


@pytest.mark.parametrize("fill", [1e6, 1e20, 9.97e36, -1e100])
@pytest.mark.parametrize("places", [slice(5, 6), slice(5, 100, 10)], ids=["one", "ten"])
@pytest.mark.parametrize("k", [None, 3])
def test_a_fill_value_is_a_component_beside_the_true_ones(fill, places, k):
    xs, truth = blobs(200, dim=1)[:, 0], np.repeat([0, 1], 200)
    xs[places], truth[places] = fill, 2
    found = fit(xs, m.Gaussian(), n_components=k, max_components=4)
    expected = [xs[truth == j].mean() for j in range(3)]
    assert sorted(t.mean for t in found.components) == pytest.approx(sorted(expected), 1e-9, 0.01)


@pytest.mark.parametrize("seed", range(3))
def test_its_column_still_tells_the_clusters_apart_among_columns_of_noise(seed):
    xs, truth = blobs(200, dim=3, gap=0, seed=seed), np.arange(400) % 3
    xs[:, 0] += 10 * truth
    xs[5, 0], truth[5] = 1e20, 3
    assert agreement(fit(xs, m.model_for(xs), n_components=4, restarts=10).predict(xs), truth) == 1
