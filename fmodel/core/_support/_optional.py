"""Methods that some instances of a class have and others lack.

A combinator can sample only if its parts can. Python's own protocols look at the class, and so
would say that every combinator can.
"""

from abc import ABCMeta
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from fmodel.core._errors import CapabilityError
from fmodel.core._support._forwarding import offers

F = TypeVar("F", bound=Callable[..., object])


class AbsentMethodError(CapabilityError, AttributeError):
    """It makes ``hasattr`` false, and tells a caller what the model lacks."""


class _Optional:
    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method

    def __get__(self, instance: Any, owner: type) -> object:
        if instance is not None and (reason := instance._why_not(self._method.__name__)):
            raise AbsentMethodError(reason)
        return self._method.__get__(instance, owner)


def optional(method: F) -> F:
    """An instance has this method unless its ``_why_not(name)`` gives a reason."""
    return cast(F, _Optional(method))


def said_of_lacking(model: object, method: str) -> str | None:
    """Why the model does not offer a method, unless it simply has none."""
    try:
        member = getattr(model, method)
    except AttributeError as error:
        return str(error) if isinstance(error, AbsentMethodError) else None
    borrowed = f"takes {method} from a model whose likelihood it has changed; give it its own"
    return None if member is None else f"{type(model).__name__} {borrowed}"


@cache
def members_of(protocol: type) -> frozenset[str]:
    return frozenset(name for base in protocol.__mro__ for name in vars(base) if name[0] != "_")


if TYPE_CHECKING:
    ByInstance = ABCMeta
else:

    class ByInstance(type(Protocol)):
        """The metaclass of a protocol for which ``isinstance`` asks the instance itself."""

        def __instancecheck__(cls, instance: object) -> bool:
            if Protocol not in cls.__bases__:
                return super().__instancecheck__(instance)
            return all(offers(instance, name) for name in members_of(cls))
