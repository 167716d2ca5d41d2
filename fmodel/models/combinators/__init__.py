"""Families made of other families. Users import them from ``fmodel.models``."""

from fmodel.models.combinators._missing import Missing, missing
from fmodel.models.combinators._product import Product
from fmodel.models.combinators._product_types import product
from fmodel.models.combinators._transformed import Transformed, transformed

__all__ = ["Missing", "Product", "Transformed", "missing", "product", "transformed"]
