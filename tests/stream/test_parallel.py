import json
import multiprocessing
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from operator import add

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from fmodel import (
    CapabilityError,
    DataError,
    ItemError,
    Model,
    ParameterError,
    WorkerError,
    models as m,
    parallel_ss,
    run,
    with_merge,
)
from fmodel.mixture import fit_mixture, fit_mixture_shards
from fmodel.pu import MonomialCounter, learn_dnf
from tests.models.registry import CASES
from tests.stream import workers

GAUSSIAN = m.Gaussian()
SERIAL = GAUSSIAN.ss(np.concatenate([workers.draw(seed) for seed in range(8)]))


def process_pool():
    return ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def processes():
    with process_pool() as pool:
        yield pool


@pytest.fixture(scope="module")
def dask():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client.get_executor(pure=False)


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    return request.getfixturevalue(request.param)


def test_a_stop_iteration_in_a_worker_is_raised_as_it_is():
    with ThreadPoolExecutor(1) as pool, pytest.raises(StopIteration):
        parallel_ss([iter(())], m.Gaussian(), executor=pool, load=next)


def fail_in_a_group(shard):
    raise ExceptionGroup("several", [KeyError(shard), ExceptionGroup("", [OSError(lambda: 0)])])


def test_a_group_arrives_though_a_member_cannot_be_pickled():
    with ProcessPoolExecutor(1) as pool:
        with pytest.raises(ExceptionGroup, match="several") as caught:
            parallel_ss([7], m.Gaussian(), executor=pool, load=fail_in_a_group)
        key, inner = caught.value.exceptions
        assert (key.args, type(inner.exceptions[0])) == ((7,), OSError)
        assert pool.submit(abs, -1).result() == 1


def test_any_sharding_gives_the_serial_statistic_of_every_built_in_model(executor):
    rng = np.random.default_rng(0)
    for case in CASES:
        if case.name != "exponential_family":  # it is made of lambdas
            xs, (a, b) = case.draw(rng, 30), sorted(rng.integers(0, 30, 2))
            shards = [xs[b:], [], xs[:a], xs[a:b]]
            assert run(parallel_ss(shards, case.model, executor=executor)) == case.model.ss(xs)


def test_workers_read_their_own_files_and_a_bad_one_is_named(executor, tmp_path):
    paths = [tmp_path / f"{seed}.parquet" for seed in range(8)]
    for seed, path in enumerate(paths):
        pd.DataFrame({"x": workers.draw(seed)}).to_parquet(path)
    learn = partial(parallel_ss, paths, GAUSSIAN, executor=executor, load=workers.read_column)
    assert run(learn()) == SERIAL
    pd.DataFrame({"x": [1, 2, np.inf]}).to_parquet(paths[5])
    with pytest.raises(ItemError, match=r"index 2 of shard 5 \(.*5.parquet\) is inf"):
        run(learn())
    paths[2].write_text("not parquet")
    with pytest.raises(DataError, match=r"shard 2 \(.*2.parquet\): it cannot be loaded"):
        run(learn())


def test_a_dnf_is_learned_from_sharded_tables(executor):
    rng = np.random.default_rng(1)
    points = rng.random((6000, 4)) < 0.5
    target = (points[:, 0] & points[:, 1]) | points[:, 3]
    table = np.column_stack([points, target & (rng.random(6000) < 0.5)])
    counter = MonomialCounter(4, 2, one_table=True)
    counts = run(parallel_ss(np.array_split(table, 5), counter, executor=executor))
    assert counts == counter.ss(table)
    assert (run(learn_dnf(counts))(points) == target).all()


def test_em_over_shards_is_em_over_all_the_data(executor):
    xs = np.concatenate([workers.draw(seed) for seed in range(4)])
    start = run(fit_mixture(xs[:30], GAUSSIAN, n_components=2, max_iter=0))
    family, options = GAUSSIAN.calibrated(xs), {"start": start, "max_iter": 3, "tol": 0}
    sharded = fit_mixture_shards(range(4), family, executor=executor, load=workers.draw, **options)
    assert run(sharded).history == pytest.approx(run(fit_mixture(xs, family, **options)).history)


def test_a_bug_in_a_users_function_propagates(executor):
    with pytest.raises(ZeroDivisionError, match="shard 0"):
        parallel_ss([0], GAUSSIAN, executor=executor, load=partial(divmod, 1))


@pytest.mark.parametrize(
    ("item", "kind", "message"),
    [
        ("{", json.JSONDecodeError, "Expecting property name"),
        ("own", workers.OwnArguments, "row 7: no good"),
        ("reworded", workers.Reworded, "bad row 7"),
    ],
)
def test_a_users_error_is_raised_as_it_is_however_it_pickles(executor, item, kind, message):
    model = with_merge(Model(None, workers.faulty_ss, None, None, None), add)
    with pytest.raises(kind, match="shard 1") as caught:
        parallel_ss([["1"], [item]], model, executor=executor)
    assert str(caught.value).startswith(message)
    assert "faulty_ss" in "".join(traceback.format_exception(caught.value))


class Unprintable(list):
    def __repr__(self):
        raise AssertionError("a large shard takes seconds to spell out")


def test_dask_does_not_spell_out_a_shard_to_name_its_task(dask):
    assert run(parallel_ss([Unprintable([1.0, 3.0])], GAUSSIAN, executor=dask)).n == 2


def test_dask_survives_a_killed_worker(dask, tmp_path):
    load = partial(workers.die_once_at_3, tmp_path / "died")
    assert run(parallel_ss(range(8), GAUSSIAN, executor=dask, load=load)) == SERIAL
    assert (tmp_path / "died").exists()


def test_a_process_pool_with_a_killed_worker_fails_whole():
    with process_pool() as pool:
        outcome = parallel_ss(range(8), GAUSSIAN, executor=pool, load=workers.die_at_3)
    with pytest.raises(WorkerError, match="BrokenProcessPool"):
        run(outcome)


def test_what_cannot_be_pickled_says_what_to_do(processes, dask):
    lock = threading.Lock()
    model = m.from_lpr(lambda theta, x: lock.locked())
    for executor in (processes, dask):
        with pytest.raises(WorkerError, match=r"cannot be pickled.*top level of a module"):
            run(parallel_ss([[1]], model, executor=executor))


def test_few_shards_are_out_at_once_and_they_merge_in_order(threads):
    read, told = [], []

    def shards():
        for number in range(50):
            assert len(read) - len(told) < 3
            read.append(number)
            yield [number]

    summary = with_merge(Model(None, tuple, None, None, None), add)
    outcome = parallel_ss(
        shards(), summary, executor=threads, in_flight=3, progress=lambda *at: told.append(at)
    )
    assert run(outcome) == tuple(range(50))
    assert told[-1] == (50, 50)


def test_no_shards_give_the_empty_statistic(threads):
    assert run(parallel_ss([], GAUSSIAN, executor=threads)) == GAUSSIAN.ss([])


def test_misuse_is_a_failure(threads):
    with pytest.raises(CapabilityError, match="no merge_ss"):
        run(parallel_ss([], Model(*[len] * 5), executor=threads))
    with pytest.raises(ParameterError, match="running Executor"):
        run(parallel_ss([[1]], GAUSSIAN, executor=ThreadPoolExecutor))
    with pytest.raises(DataError, match="list of shards"):
        run(parallel_ss("a.parquet", GAUSSIAN, executor=threads, load=workers.read_column))
