"""EM over shards gives the serial fit, and only parameters and statistics travel."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from fmodel import DataError, Mml, models as m, run
from fmodel.mixture import fit_mixture_shards
from tests.mixture.data import PLANE, blobs, fit


class Wire(ThreadPoolExecutor):
    """Threads that pickle each task and each answer, as processes would, and note the sizes."""

    def __init__(self):
        super().__init__(2)
        self.sizes = []

    def _across(self, value):
        self.sizes.append(len(message := pickle.dumps(value)))
        return pickle.loads(message)

    def submit(self, task):
        return super().submit(lambda: self._across(self._across(task)()))


@pytest.fixture
def wire():
    with Wire() as executor:
        yield executor


def load(size_and_seed):
    size, seed = size_and_seed
    return blobs(size, gap=3, seed=seed)


@pytest.mark.parametrize("cuts", [[], [0, 1, 70, 70, 200]])
def test_any_sharding_gives_the_serial_fit(wire, cuts):
    xs, options = blobs(gap=3), {"n_components": 2, "restarts": 4}
    found = run(fit_mixture_shards(iter(np.split(xs, cuts)), PLANE, executor=wire, **options))
    serial = fit(xs, PLANE, **options)
    assert found.history == pytest.approx(serial.history, rel=1e-12)
    assert (found.n, found.converged, found.family.resolution) == (
        200,
        True,
        serial.family.resolution,
    )


def test_from_a_start_what_travels_does_not_grow_with_the_shards(wire):
    start, shards = fit(load((100, 9)), PLANE, n_components=2), [(10, 0), (20_000, 1)]
    options = {"start": start, "max_iter": 3, "tol": 0}
    found = run(fit_mixture_shards(shards, PLANE, executor=wire, load=load, **options))
    serial = fit(np.vstack([load(shard) for shard in shards]), PLANE, **options)
    assert found.history == pytest.approx(serial.history, rel=1e-12)
    assert len(wire.sizes) == 2 * 2 * 4
    assert max(wire.sizes) < 3000


def test_the_criterion_chooses_from_a_sample_of_frames_with_gaps(wire):
    rng = np.random.default_rng(0)
    frames = [
        pd.DataFrame({"x": rng.normal(mean, 1, 600), "y": rng.poisson(1 + mean, 600)})
        for mean in (0, 6)
    ]
    frames = [frame.mask(rng.random((600, 2)) < 0.2) for frame in frames]
    family = m.product(m.missing(m.Gaussian()), m.missing(m.Poisson()))
    options = {"criterion": Mml(), "sample_size": 200, "max_components": 3, "restarts": 2}
    found = run(fit_mixture_shards(frames, family, executor=wire, **options))
    serial = fit(pd.concat(frames), family, n_components=2, restarts=1)
    assert found.n == serial.n < 1200
    assert found.log_likelihood == pytest.approx(serial.log_likelihood, abs=0.01)


def test_the_sample_is_uniform_over_unequal_shards(wire):
    shards, options = np.split(np.arange(10_000.0), [2000]), {"sample_size": 1000, "max_iter": 0}
    found = run(fit_mixture_shards(shards, m.Gaussian(), executor=wire, n_components=1, **options))
    (of_sample,) = found.components
    assert (found.n, of_sample.mean != 4999.5) == (10_000, True)
    assert (of_sample.mean, of_sample.sd) == pytest.approx((5000, 2887), abs=200)


@pytest.mark.parametrize("started", [False, True])
@pytest.mark.parametrize(
    ("shards", "message"),
    [
        ([[1, 2], [3, -4]], "index 1 of shard 1 is -4"),
        ([[], []], "no items"),
        ([], "no items"),
        ("data.parquet", "a list of shards"),
    ],
)
def test_bad_shards_are_named(wire, shards, message, started):
    start = fit([1, 2], m.Poisson()) if started else None
    with pytest.raises(DataError, match=message):
        run(fit_mixture_shards(shards, m.Poisson(), executor=wire, start=start))


def test_more_components_than_distinct_items_is_an_error(wire):
    with pytest.raises(DataError, match="only 2"):
        run(fit_mixture_shards([[1, 2], [2]], m.Poisson(), executor=wire, n_components=3))
