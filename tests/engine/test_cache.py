"""The disk cache, in fresh processes, on a tiny kernel whose helper is in another file."""

import os
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

from tests.paths import forced

ROOT = Path(__file__).parents[2]
HELPER = """
from fmodel._engine.kernels import inline
STEP = {step}
@inline
def shifted(x):
    return x {sign} STEP
"""
KERNEL = """
from fmodel._engine.kernels import kernel
from tiny_helper import shifted
@kernel
def tiny(x):
    return shifted(x)
"""
CALL = "from tiny import tiny; print(tiny(10), sum(tiny.stats.cache_hits.values()))"


def write(folder, step=1, sign="+", more=""):
    (folder / "tiny_helper.py").write_text(more + HELPER.format(step=step, sign=sign))
    (folder / "tiny.py").write_text(KERNEL)


def start(folder, code=CALL, **settings):
    paths = {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", "NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.Popen(
        [sys.executable, "-B", "-W", "error", "-c", code],
        env=os.environ | paths | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.strip()


def test_code_is_compiled_again_just_when_something_that_it_reaches_changes(tmp_path):
    write(tmp_path)
    together = [start(tmp_path), start(tmp_path)]
    assert [output(process).split()[0] for process in together] == ["11", "11"]
    write(tmp_path, more="# a comment\ndef unrelated(): ...\n")
    assert output(start(tmp_path)) == "11 1"
    write(tmp_path, step=2)
    assert output(start(tmp_path)) == "12 0"
    write(tmp_path, step=2, sign="-")
    assert output(start(tmp_path)) == "8 0"


def test_a_damaged_file_is_compiled_again(tmp_path):
    write(tmp_path)
    code = """
import importlib, pathlib, tiny
def call():
    kernel = importlib.reload(tiny).tiny
    print(kernel(10), sum(kernel.stats.cache_hits.values()), end=", ")
call()
[file] = pathlib.Path(tiny.__file__).parent.glob("cache/*/*")
for damage in lambda b: b[:-99], lambda b: b"", lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]:
    file.write_bytes(damage(file.read_bytes()))
    call()
call()
"""
    assert output(start(tmp_path, code)) == "11 0, 11 0, 11 0, 11 0, 11 1,"


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    write(tmp_path)
    (tmp_path / "cache").write_text("a file, so that no folder can be made here")
    assert output(start(tmp_path)) == "11 0"


@pytest.mark.parametrize(("silence", "lines"), [("", 1), ("setLevel('ERROR')", 0)])
def test_a_long_compile_says_so_once_and_is_no_warning(tmp_path, silence, lines):
    write(tmp_path)
    code = f"""
import logging, tiny
from fmodel._engine.kernels import _cache
_cache._QUIET_SECONDS = 0
logging.getLogger("fmodel"){silence and "." + silence}
tiny.tiny(1), tiny.tiny(1.5)
"""
    process = start(tmp_path, code)
    assert (process.communicate()[1].count("is compiling"), process.returncode) == (lines, 0)


def test_compiling_leaves_the_garbage_collector_as_it_was(tmp_path):
    write(tmp_path)
    code = """
import contextlib, gc, numba, tiny
with contextlib.suppress(numba.TypingError):
    tiny.tiny("text")
after_a_failure = gc.isenabled()
gc.disable()
tiny.tiny(1)
print(after_a_failure, gc.isenabled())
"""
    assert output(start(tmp_path, code)) == "True False"


@pytest.mark.skipif(sys.platform == "win32", reason="it needs an interval timer")
def test_ctrl_c_in_a_kernel_that_returns_arrays_is_a_keyboard_interrupt(tmp_path):
    code = """
import signal, numpy as np
from fmodel._engine.kernels import kernel
def spin(n):
    a = np.ones(2)
    for _ in range(n):
        a[0] = np.cos(a[0])
    return a
spin = kernel(spin)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for f in spin, kernel(lambda n: (spin(n), 1.0, spin(1))):
    f(1)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        f(10**7)
        print("missed")
    except KeyboardInterrupt:
        print("stopped")
"""
    assert output(start(tmp_path, code)).split() == ["stopped"] * 2


def test_disabling_numba_changes_no_answer(tmp_path):
    code = """
import numpy as np
from fmodel import models as m, run
from fmodel.changepoint import segment
from fmodel._engine.kernels import kernel
xs = np.random.default_rng(0).normal(size=500_000) + 9 * (np.arange(500_000) // 100 % 2)
print(m.Gaussian().ss(xs).numerators, run(segment(xs[:20_000], m.Gaussian())).changes)
print(kernel(lambda word: word * word)(np.uint64(2**63 + 3)))
"""
    assert output(start(tmp_path, code, NUMBA_DISABLE_JIT="1")) == printed_by(code)


def printed_by(code):
    with forced("numpy"), redirect_stdout(StringIO()) as text:
        exec(code, {"__name__": __name__})
    return text.getvalue().strip()
