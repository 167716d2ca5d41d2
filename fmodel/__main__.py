"""``python -m fmodel`` gives a tour, and with ``--compile`` fills the cache of machine code."""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from io import TextIOWrapper

from fmodel._tour import tour
from fmodel._warm_up import jobs


def _compile() -> Iterator[str]:
    from fmodel._engine.kernels import writable_cache_folder

    if (folder := writable_cache_folder()) is None:
        sys.exit("set NUMBA_CACHE_DIR to a folder that can be written, and unset NUMBA_DISABLE_JIT")
    logging.getLogger("fmodel").setLevel("ERROR")  # the notice that compiling has begun
    for name, job in jobs():
        yield f"compiling {name}"
        job()
    yield f"the machine code is in {folder}"


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m fmodel", description="A tour of fmodel.")
    parser.add_argument(
        "--compile",
        action="store_true",
        help="in place of the tour, fill the cache of machine code, so that no later call waits",
    )
    compiles = parser.parse_args(arguments).compile
    if isinstance(sys.stdout, TextIOWrapper):  # the console may lack the sign for "and"
        sys.stdout.reconfigure(errors="replace")
    for line in _compile() if compiles else tour():
        print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
