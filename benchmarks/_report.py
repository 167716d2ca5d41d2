"""Timing, and the tables that every benchmark prints."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        body = "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)
        return f"### {self.title}\n\n{body}\n"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)


def seconds(
    *works: Callable[[], object],
    repeats: int = 5,
    warm: bool = True,
    clock: Callable[[], float] = time.process_time,
) -> list[float]:
    """The least processor time of each piece of work. They take turns, so drift hits all alike.

    ``warm`` first runs each once untimed, which leaves compilation out. Work that other
    processes do needs the wall clock, ``time.perf_counter``.
    """
    best = [math.inf] * len(works)
    for turn in range(-warm, repeats):
        for i, work in enumerate(works):
            start = clock()
            work()
            if turn >= 0:
                best[i] = min(best[i], clock() - start)
    return best
