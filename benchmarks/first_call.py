"""What a new user waits for: a whole process with an empty cache of machine code."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks._report import Table

_START = """
import numpy as np
from fmodel import models as m, run
rng = np.random.default_rng(0)
def steps(n, length): return rng.normal(size=n) + 3 * (np.arange(n) // length % 2)
"""
_SEGMENT = "from fmodel.changepoint import segment; run(segment(steps({}, {}), m.Gaussian()))"
_AUTO = "from fmodel.changepoint import auto_segment; run(auto_segment(steps({}, {})))"
CALLS = {
    "`ss`, 1e5 values": "m.Gaussian().ss(rng.normal(size=100_000))",
    "`segment`, 500 points": _SEGMENT.format(500, 100),
    "`segment`, 3,000 points": _SEGMENT.format(3000, 500),
    "`auto_segment`, 200 points": _AUTO.format(200, 100),
    "`auto_segment`, 500 points": _AUTO.format(500, 100),
    "`grow_tree`, 2,000 rows by 10": """
from fmodel.tree import grow_tree
x = rng.normal(size=(2000, 10))
run(grow_tree(x, x[:, 0] * x[:, 1] + x[:, 2] + rng.normal(size=2000) > 0, m.Bernoulli()))""",
    "`fit_mixture`, 2,000 points": """
from fmodel.mixture import fit_mixture
x = rng.normal(size=(2000, 2)) + 4 * rng.integers(3, size=(2000, 1))
run(fit_mixture(x, m.MultivariateGaussian(2)))""",
    "`learn_rules`, 1,000 rows by 10": """
from fmodel.pu import learn_rules
x = rng.normal(size=(2200, 10))
run(learn_rules(x[1000:][(x[1000:, :2] > 0).all(axis=1)], x[:1000]))""",
    "`segment`, 1e6 points": _SEGMENT.format(10**6, 1000),
}


def _process(code: str, cache: str) -> tuple[float, bool]:
    """The processor seconds of a new process, and whether it loaded numba."""
    before = os.times()
    printed = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print('numba' in sys.modules)"],
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        check=True,
        text=True,
    ).stdout
    after = os.times()
    spent = after.children_user + after.children_system
    return spent - before.children_user - before.children_system, "True" in printed


def _row(name: str, code: str) -> list[object]:
    with tempfile.TemporaryDirectory() as cache:
        bare, _ = _process("import numba", cache)
        first, compiles = _process(_START + code, cache)
        second, _ = _process(_START + code, cache)
        bare = (bare + _process("import numba", cache)[0]) / 2
    return [name, "yes" if compiles else "no", first, second, bare, first / bare]


def tables(data: Path) -> Iterator[Table]:
    header = ["call", "compiles", "first process, s", "next process, s", "`import numba`, s"]
    rows = [_row(name, code) for name, code in CALLS.items()]
    yield Table("The first call", [*header, "first over `import numba`"], rows)
