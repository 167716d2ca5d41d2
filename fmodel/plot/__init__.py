"""Pictures of results. Each draws on the given ``Axes`` or on a new one, and returns it.

Needs matplotlib: install the ``plot`` extra.
"""

from fmodel.plot._posterior import plot_change_posterior

try:
    from fmodel.plot._forecast import plot_forecast
    from fmodel.plot._hmm import plot_hmm
    from fmodel.plot._mixture import plot_mixture
    from fmodel.plot._rules import plot_rules
    from fmodel.plot._segments import plot_penalty_path, plot_segments
    from fmodel.plot._streams import plot_alarms, plot_estimates
    from fmodel.plot._tree import plot_tree
except ModuleNotFoundError as error:
    error.add_note('fmodel.plot needs matplotlib: pip install matplotlib, or the "plot" extra')
    raise

__all__ = [
    "plot_alarms",
    "plot_change_posterior",
    "plot_estimates",
    "plot_forecast",
    "plot_hmm",
    "plot_mixture",
    "plot_penalty_path",
    "plot_rules",
    "plot_segments",
    "plot_tree",
]
