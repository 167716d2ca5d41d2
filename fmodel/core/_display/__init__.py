"""Showing results: text and HTML tables, parameters by name, and progress bars."""

from fmodel.core._description import named_parameters as named_parameters, parameters as parameters
from fmodel.core._display._tables import (
    Lines as Lines,
    brief as brief,
    cell as cell,
    html_table as html_table,
    named_brief as named_brief,
    text_table as text_table,
)
