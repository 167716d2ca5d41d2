"""Small tools that every package uses."""

from fmodel.core._support._checks import (
    finite as finite,
    generator as generator,
    non_negative as non_negative,
    positive as positive,
    probability as probability,
    proper_fraction as proper_fraction,
    require_functions as require_functions,
    whole_number as whole_number,
)
from fmodel.core._support._forwarding import describes_itself as describes_itself, offers as offers
from fmodel.core._support._optional import (
    ByInstance as ByInstance,
    members_of as members_of,
    optional as optional,
    said_of_lacking as said_of_lacking,
)
from fmodel.core._support._values import (
    ArrayValue as ArrayValue,
    FrozenMap as FrozenMap,
    Scalar as Scalar,
    read_only as read_only,
)
