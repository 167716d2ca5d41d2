import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest

from fmodel import run
from fmodel.pu import Prior, evaluate


def above(x):
    return np.asarray(x) >= 0.6


def test_estimates_equal_those_from_labels_when_the_samples_are_complete():
    rng = np.random.default_rng(0)
    x = rng.random(500)
    y = rng.random(500) < x
    result = run(evaluate(above, x[y], x, prior=Prior(y.mean(), 1)))
    assert result.precision == pytest.approx(y[above(x)].mean())
    assert result.recall == pytest.approx(above(x)[y].mean())
    assert result.error == pytest.approx((above(x) != y).mean())
    exact = binomtest(above(x)[y].sum(), y.sum()).proportion_ci()
    assert result.recall_interval == pytest.approx(exact, abs=1e-3)


def test_intervals_cover_the_truth():
    """x is uniform, and is positive with probability x."""
    rng, truths, covered = np.random.default_rng(0), np.array([0.8, 0.64, 0.26]), []
    for _ in range(60):
        r = run(evaluate(above, np.sqrt(rng.random(100)), rng.random(300), prior=0.5, level=0.8))
        low, high = np.transpose([r.precision_interval, r.recall_interval, r.error_interval])
        covered.append((low <= truths) & (truths <= high))
    assert np.mean(covered, axis=0) == pytest.approx(0.86, abs=0.11)


def test_doubtful_results_say_so():
    nobody = run(evaluate(above, [0.1] * 9, [0.2] * 9, prior=0.3))
    assert (nobody.precision, nobody.precision_interval, nobody.error) == (0, (0, 1), 0.3)
    assert "undefined" in str(nobody)
    assert "too high" in run(evaluate(above, [1] * 99, [1, 0, 0] * 99, prior=0.8))._repr_html_()


@pytest.mark.parametrize(
    ("predict", "positives", "options", "message"),
    [
        (lambda x: x, [0.5], {}, "gave 0.5 for row 0 of `positives`"),
        (lambda x: [pd.NA], [1], {}, "must give booleans"),
        (lambda x: [True, True], [1], {}, "shape (2,)"),
        ("rules", [1], {}, "must be a function"),
        (above, [], {}, "no rows"),
        (above, [1], {"level": 95}, "level"),
    ],
)
def test_bad_input_is_a_failure(predict, positives, options, message):
    assert message in str(evaluate(predict, positives, [1], prior=0.5, **options).failure())


def test_a_bug_in_predict_propagates():
    with pytest.raises(ZeroDivisionError):
        evaluate(lambda x: 1 / 0, [1], [1], prior=0.5)


def test_a_null_prediction_names_its_cure():
    table = pl.DataFrame({"age": [60, None]})
    failure = evaluate(lambda t: t["age"] > 50, table, table, prior=0.5).failure()
    assert "fill_null(False)" in str(failure)
