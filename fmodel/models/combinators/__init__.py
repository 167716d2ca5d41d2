"""Families made of other families. Users import them from ``fmodel.models``."""

from fmodel.models.combinators._combinator import Combinator as Combinator, Wrapper as Wrapper
from fmodel.models.combinators._given import Given as Given, given as given
from fmodel.models.combinators._missing import (
    Blank as Blank,
    Missing as Missing,
    missing as missing,
    without_blanks as without_blanks,
)
from fmodel.models.combinators._product import Both as Both, Product as Product
from fmodel.models.combinators._product_types import both as both, product as product
from fmodel.models.combinators._table_model import TableModel as TableModel, model_for as model_for
from fmodel.models.combinators._transformed import (
    LogNormal as LogNormal,
    On as On,
    Transformed as Transformed,
    on as on,
    transformed as transformed,
)
from fmodel.models.combinators._zero_inflated import (
    ZeroInflated as ZeroInflated,
    ZeroInflatedTheta as ZeroInflatedTheta,
    ZeroTruncated as ZeroTruncated,
    zero_inflated as zero_inflated,
)
