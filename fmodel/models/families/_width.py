"""What the combinators share: how wide a part's items are, and the checks on a part."""

from fmodel.core import Family, require_capability
from fmodel.core._support import whole_number


def require_family(family: object, combinator: str) -> None:
    require_capability(family, Family, combinator)


def checked_width(width: int | None) -> int | None:
    """A user's ``width=``."""
    return None if width is None else whole_number("width", width)
