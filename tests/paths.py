"""For the tests that compare one path with another. All others run the library as users get it."""

import math
from contextlib import contextmanager

import pytest

PATHS = ("exact", "numpy", "compiled")


@contextmanager
def forced(path):
    """Within this, ``choose_path`` and ``worth_compiling`` choose this path if the model has it."""
    assert path in PATHS
    with pytest.MonkeyPatch.context() as patch:
        longest = -1.0 if path == "compiled" else math.inf
        patch.setattr("fmodel._engine._float_form._LONGEST_UNCOMPILED", longest)
        if path == "exact":
            patch.setattr("fmodel._engine._path.float_form", lambda model, xs: None)
            patch.setattr("fmodel.changepoint._monitor._batches._FEW", math.inf)
        yield
