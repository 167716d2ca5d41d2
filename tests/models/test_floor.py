"""The floor under a fitted spread is neither too high nor too low."""

import numpy as np
import pytest

from fmodel import models as m, run
from fmodel.changepoint import segment
from fmodel.mixture import fit_mixture
from fmodel.models.families._calibration import repeated, resolution_of

G = m.Gaussian()


def noise(seed, n):
    return np.random.default_rng(seed).normal(size=n)


@pytest.mark.parametrize("slope", [3, 100, -1e5])
@pytest.mark.parametrize("seed", range(3))
def test_a_slope_is_not_taken_for_the_resolution(slope, seed):
    t = np.arange(60.0)
    rows = np.column_stack([t, slope * t + noise(seed, 60) + 20 * (t >= 30)])
    found = run(segment(rows, m.LinearRegression(1)))
    assert list(found.changes) == [30]
    assert [part.theta.sd for part in found.segments] == pytest.approx([1, 1], abs=0.4)


@pytest.mark.parametrize("kind", ["exact", "rounded", "flat at first", "repeated"])
def test_nor_is_it_among_ties_or_without_noise(kind):
    t = np.arange(120.0)
    y = 100 * t + 20 * (t >= 90) + (kind != "exact") * noise(0, 120)
    y = {"rounded": y.round(), "flat at first": np.where(t < 70, 0, y)}.get(kind, y)
    rows = np.column_stack([t, y]).repeat(2 if kind == "repeated" else 1, axis=0)
    model = m.LinearRegression(1).calibrated(rows)
    assert model.resolution / np.sqrt(12) < (2 if kind == "exact" else 0.3)


@pytest.mark.parametrize("levels", [(0, 60, 2000), (0, 60, 1980), (-3.3, 12.1, 12.9)])
def test_a_few_exact_levels_each_get_a_component(levels):
    found = run(fit_mixture(np.repeat(levels, [500, 300, 200]).astype(float), G))
    assert sorted(theta.mean for theta in found.components) == pytest.approx(levels, abs=1e-6)


@pytest.mark.parametrize(("n", "ties"), [(100, 3), (1000, 3), (1000, 4)])
@pytest.mark.parametrize("decimals", [6, 15])
def test_a_few_ties_in_continuous_data_make_no_segment(n, ties, decimals):
    for seed in range(4):
        xs = (noise(seed, n) / 100).round(decimals)
        xs[40 : 40 + ties] = 0
        assert min(part.theta.sd for part in run(segment(xs, G)).segments) > 1e-3


def test_a_long_run_of_ties_still_makes_one():
    xs = noise(0, 1000)
    xs[400:412] = 0
    assert list(run(segment(xs, G)).changes) == [400, 412]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
def test_a_large_share_of_zeros_is_a_spike(share):
    xs = np.where(np.arange(1000) < 1000 * share, 0, noise(1, 1000))
    model = G.calibrated(xs)
    assert model.mle(model.ss([0, 0])).sd < 0.01


@pytest.mark.parametrize("n", [30, 1000, 100_000])
@pytest.mark.parametrize(("step", "offset"), [(1, 0), (0.1, 0), (0.25, 1e9), (0.01, -1e6)])
@pytest.mark.parametrize("sd", [0.6, 3, 20])
def test_rounded_data_has_its_step(n, step, offset, sd):
    xs = (sd * noise(2, n)).round() * step + offset
    assert resolution_of(xs) == pytest.approx(step, rel=1e-6)
    rows = np.column_stack([noise(3, n), xs])
    assert m.LinearRegression(1).calibrated(rows).resolution == pytest.approx(step, rel=1e-6)


def test_a_quiet_stretch_keeps_its_own_spread():
    xs = np.concatenate([noise(4, 900), 5 + noise(5, 100) / 1e7, np.zeros(3)])
    assert G.calibrated(xs).mle(G.ss(xs[900:1000])) == G.mle(G.ss(xs[900:1000]))


@pytest.mark.parametrize("model", [G, m.LinearRegression(1), m.MultivariateGaussian(2)], ids=repr)
def test_the_floor_is_free_of_units_offsets_order_and_weights(model):
    rng = np.random.default_rng(6)
    xs = rng.normal(size=200) if model is G else rng.normal(size=(200, 2)).cumsum(axis=1)
    weights = rng.integers(1, 4, 200)
    copies = rng.permutation(xs.repeat(weights, axis=0))
    expected = np.array(model.calibrated(copies).resolution)
    assert model.calibrated_on(xs, weights * 1.0).resolution == pytest.approx(expected)
    assert model.calibrated(37 * copies + 1e5).resolution == pytest.approx(37 * expected, rel=1e-5)


def test_huge_weights_are_not_repeated_in_full():
    assert len(repeated(np.arange(3.0), np.array([1e300, 1, 0.2]))) < 5e6
