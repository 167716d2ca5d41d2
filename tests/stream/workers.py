"""Loaders for the tests of parallel learning. Worker processes import them from here."""

import json
import os
import threading
from pathlib import Path

import numpy as np


def draw(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(rng.choice([-4, 4], 100), 1)


def die_at_3(seed):
    if seed == 3:
        os._exit(1)
    return draw(seed)


def die_once_at_3(marker, seed):
    if seed == 3 and not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return draw(seed)


class OwnArguments(Exception):
    """Pickle cannot make one again, since its constructor does not take its ``args``."""

    def __init__(self, row, reason):
        super().__init__(f"row {row}: {reason}")
        self.row, self.lock = row, threading.Lock()


class Reworded(Exception):
    """Pickle would put the prefix on twice."""

    def __init__(self, row):
        super().__init__(f"bad row {row}")


def faulty_ss(xs):
    for x in xs:
        if x == "own":
            raise OwnArguments(7, "no good")
        if x == "reworded":
            raise Reworded(7)
        json.loads(x)
    return ()


def read_column(path):
    import pyarrow.parquet

    return pyarrow.parquet.read_table(path)["x"]
