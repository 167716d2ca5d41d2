"""Showing results: text and HTML tables, parameters by name, and progress bars."""

from fmodel.core._description import named_parameters, parameters
from fmodel.core._display._parameters import brief, named_brief
from fmodel.core._display._progress import progress_bar
from fmodel.core._display._tables import Lines, cell, html_table, text_table

__all__ = [
    "Lines",
    "brief",
    "cell",
    "html_table",
    "named_brief",
    "named_parameters",
    "parameters",
    "progress_bar",
    "text_table",
]
