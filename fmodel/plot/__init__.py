"""Pictures of results. Each draws on the given ``Axes`` or on a new one, and returns it.

Needs matplotlib: install the ``plot`` extra.
"""

try:
    from fmodel.plot._changes import plot_change_posterior, plot_penalty_path, plot_segments
    from fmodel.plot._models import plot_mixture, plot_rules, plot_tree
    from fmodel.plot._series import plot_alarms, plot_estimates, plot_forecast, plot_hmm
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
