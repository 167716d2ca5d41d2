"""Showing progress on a bar, without depending on any library of bars."""

from typing import Protocol

from fmodel.core._errors import ParameterError
from fmodel.core._outcome import Progress


class Bar(Protocol):
    """What is used of a tqdm bar."""

    n: float
    total: float | None

    def update(self, n: float, /) -> object: ...
    def refresh(self) -> object: ...


def progress_bar(bar: Bar, /) -> Progress:
    """A ``progress=`` function that moves a tqdm bar.

    >>> from tqdm import tqdm
    >>> bar = tqdm()
    >>> progress_bar(bar)(3, 10)
    >>> bar.n, bar.total
    (3, 10)
    """

    if isinstance(bar, type):
        raise ParameterError("progress_bar needs a bar, not its class; pass tqdm()")

    def progress(done: int, total: int) -> None:
        bar.total = total
        bar.update(done - bar.n)
        if done >= total:
            bar.refresh()

    return progress
