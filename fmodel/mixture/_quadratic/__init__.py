"""Compiled EM for a ``Quadratic`` family: over every point, or over a kd-tree."""

from fmodel.mixture._quadratic._points import (
    CompiledEm,
    Points,
    dimension_of,
    points_of,
    run_over_tree,
)

__all__ = ["CompiledEm", "Points", "dimension_of", "points_of", "run_over_tree"]
