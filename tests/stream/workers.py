"""Loaders for the tests of parallel learning. Worker processes import them from here."""

import os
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


def read_column(path):
    import pyarrow.parquet

    return pyarrow.parquet.read_table(path)["x"]
