"""The searches on a float form, under NumPy. They serve ordinary sizes, and compile nothing."""

from fmodel.changepoint._arrays._sweep import array_sweep

__all__ = [
    "array_sweep",
]
