"""What sharing work gains, and what travels, on a process pool and on a Dask cluster."""

import multiprocessing
import pickle
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks._report import Table, seconds
from fmodel import parallel_ss, run
from fmodel.models import Gaussian, Moments

MODEL = Gaussian()
ROWS = 5 * 10**6


def _draw(seed: int) -> np.ndarray:
    """A worker's own shard. Drawing it stands for reading it."""
    return np.random.default_rng(seed).normal(size=ROWS)


def _pool(workers: int) -> Executor:
    return ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn"))


@contextmanager
def _dask(workers: int) -> Iterator[Executor]:
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client.get_executor(pure=False)


def _learn(shards: int, executor: Executor) -> Moments:
    return run(parallel_ss(range(shards), MODEL, executor=executor, load=_draw))


def _speed_up(name: str, start: Callable[[int], AbstractContextManager[Executor]]) -> list[object]:
    with start(1) as alone, start(2) as pair:
        one, two = seconds(
            partial(_learn, 60, alone),
            partial(_learn, 60, pair),
            repeats=2,
            clock=time.perf_counter,
        )
    return [name, one, two, one / two]


def _peak_megabytes() -> float:
    """This process's own peak. On Linux, ``ru_maxrss`` would include that of its parent."""
    time.sleep(0.2)  # so that each worker of a pool gets a turn
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _a_billion() -> list[object]:
    """Run in a process of its own, so that the caller's peak is that of this work alone."""
    with _pool(2) as pool:
        start = time.perf_counter()
        s = _learn(10**9 // ROWS, pool)
        elapsed = time.perf_counter() - start
        workers = max(
            future.result() for future in [pool.submit(_peak_megabytes) for _ in range(6)]
        )
    caller = _peak_megabytes()
    return [f"{s.n:,}", elapsed, workers, caller]


def tables(data: Path) -> Iterator[Table]:
    yield Table(
        "`parallel_ss` of 3e8 values in 60 shards, each drawn by its worker",
        ["executor", "one worker (s)", "two workers (s)", "speed-up"],
        [_speed_up("process pool", _pool), _speed_up("Dask", _dask)],
    )
    xs = np.random.default_rng(0).normal(size=10**7)
    sizes = [len(pickle.dumps(MODEL.ss(xs[: 10**power]))) for power in (3, 5, 7)]
    yield Table(
        "Bytes that a shard returns",
        ["1e3 rows", "1e5 rows", "1e7 rows"],
        [sizes],
    )
    with _pool(1) as apart:
        line = apart.submit(_a_billion).result()
    yield Table(
        "A billion values on two worker processes",
        ["values", "seconds", "a worker's peak (MB)", "the caller's peak (MB)"],
        [line],
    )
