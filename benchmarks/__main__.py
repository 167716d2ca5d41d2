"""Print every table as Markdown, with the peers timed in the same run on one thread."""

import argparse
import importlib
import os
import pkgutil
import platform
from pathlib import Path

THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def main() -> None:
    os.environ.update(dict.fromkeys(THREADS, "1"))
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    known = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real data (see docs/benchmarks.md)")
    parser.add_argument("names", nargs="*", help=f"only these, of: {', '.join(known)}")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    for name in arguments.names or known:
        for table in importlib.import_module(f"benchmarks.{name}").tables(arguments.data):
            print(table, flush=True)


if __name__ == "__main__":
    main()
