"""Compiling and its cache, in fresh processes."""

import os
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

from tests.paths import forced

ROOT = Path(__file__).parents[2]
HELPER = """
from fmodel._engine.kernels import helper
STEP = {step}
@helper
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
CALL = "from tiny import tiny; print(tiny(10), sum(tiny.__wrapped__.stats.cache_hits.values()))"


def write(package, step=1, sign="+"):
    """Write a tiny kernel whose helper is in another file."""
    (package / "tiny_helper.py").write_text(HELPER.format(step=step, sign=sign))
    (package / "tiny.py").write_text(KERNEL)


def start(folder, code=CALL, **settings):
    paths = {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", "NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.Popen(
        [sys.executable, "-B", "-W", "error", "-c", code],
        env=os.environ | paths | settings,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.strip()


def test_code_is_compiled_again_just_when_the_packages_source_changes(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(ROOT / "fmodel", tmp_path / "fmodel", ignore=ignored)
    (folder := package / "extra").mkdir()

    def call():
        return start(tmp_path, f"import sys; sys.path.append({str(folder)!r}); {CALL}")

    write(folder)
    assert [output(process).split()[0] for process in [call(), call()]] == ["11", "11"]
    assert output(call()) == "11 1"
    write(folder, step=2)
    assert output(call()) == "12 0"
    write(folder, step=2, sign="-")
    assert output(call()) == "8 0"


SEARCH = """
import numpy as np
from fmodel import models as m, run
from fmodel.changepoint import segment
from tests.paths import forced
with forced("compiled"):
    print(run(segment(np.arange(60) % 3 / 9 + 2 * (np.arange(60) >= 25), m.VonMises())).changes)
"""


def test_a_second_process_loads_the_search_and_a_cost_that_calls_scipy(tmp_path):
    first, second = (output(start(tmp_path, SEARCH, NUMBA_DEBUG_CACHE="1")) for _ in range(2))
    assert first.splitlines()[-1] == second.splitlines()[-1] == "(25,)"
    assert first.count("data saved") == second.count("data loaded") >= 2
    assert "saved" not in second


def test_an_untested_numba_compiles_without_the_linkers_shortcuts(tmp_path):
    before = "import numba; numba.version_info = numba.version_info._replace(short=(9, 9))"
    after = "import sys; print('fmodel._engine.kernels._linking' in sys.modules)"
    assert output(start(tmp_path, before + SEARCH + after)).split() == ["(25,)", "False"]


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the user's cache folder")
def test_having_nowhere_to_write_costs_only_time(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(ROOT / "fmodel", tmp_path / "fmodel", ignore=ignored)
    for folder in tmp_path / "cache", *(f.parent / "__pycache__" for f in package.rglob("*.py")):
        folder.write_text("a file, so that no folder can be made here")
    code = SEARCH + "from fmodel._engine import kernels; print(kernels.writable_cache_folder())"
    process = start(tmp_path, code, XDG_CACHE_HOME=str(tmp_path / "cache"))
    assert output(process).split() == ["(25,)", "None"]


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
def test_a_process_forked_while_another_thread_compiles_gives_an_answer(tmp_path):
    write(tmp_path)
    code = """
import os, signal, threading, time, warnings, tiny
from numba.extending import overload
from fmodel._engine.kernels import kernel
warnings.simplefilter("ignore", DeprecationWarning)  # newer Pythons warn of a fork with threads
compiling = threading.Event()
def slow(): ...
@overload(slow)
def choose():
    compiling.set()
    time.sleep(0.5)
    return lambda: 1
threading.Thread(target=kernel(lambda: slow())).start()
compiling.wait()
if os.fork() == 0:
    signal.alarm(60)
    print(tiny.tiny(10), flush=True)
    os._exit(0)
os.wait()
print(tiny.tiny(0.5))
"""
    assert output(start(tmp_path, code)).split() == ["11", "1.5"]


@pytest.mark.parametrize(("silence", "lines"), [("", 1), ("setLevel('ERROR')", 0)])
def test_a_long_compile_says_so_once_and_is_no_warning(tmp_path, silence, lines):
    write(tmp_path)
    code = f"""
import logging, tiny
from fmodel._engine.kernels import _waiting
_waiting._QUIET_SECONDS = 0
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
from fmodel._engine.kernels import helper_with, kernel
@helper_with()
def spin(n):
    a = np.ones(2)
    for _ in range(n):
        a[0] = np.cos(a[0])
    return a
signal.signal(signal.SIGALRM, signal.default_int_handler)
for f in kernel(lambda n: spin(n)), kernel(lambda n: (spin(n), 1.0, spin(1))):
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
