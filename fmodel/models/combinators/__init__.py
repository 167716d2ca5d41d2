"""Families made of other families. Users import them from ``fmodel.models``."""

from fmodel.models.combinators._both import Both, both
from fmodel.models.combinators._combinator import Combinator
from fmodel.models.combinators._given import Given, given
from fmodel.models.combinators._missing import Missing, missing
from fmodel.models.combinators._on import On, on
from fmodel.models.combinators._product import Product
from fmodel.models.combinators._product_types import product
from fmodel.models.combinators._table_model import TableModel, model_for
from fmodel.models.combinators._transformed import Transformed, transformed

__all__ = [
    "Both",
    "Combinator",
    "Given",
    "Missing",
    "On",
    "Product",
    "TableModel",
    "Transformed",
    "both",
    "given",
    "missing",
    "model_for",
    "on",
    "product",
    "transformed",
]
