"""Frozen dataclasses and named tuples: which fields they have, and how one is built from them."""

import dataclasses
import enum
import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, get_args, get_origin, get_type_hints


def is_record(kind: Any) -> bool:
    """Whether this is a frozen dataclass or a named tuple that can be built from its fields."""
    if not isinstance(kind, type):
        return False
    frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    if not frozen and not (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return False
    needed = (p.name for p in _parameters(kind).values() if p.default is p.empty)
    return set(needed) <= set(field_names(kind))


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("fmodel.")


def _parameters(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


def field_names(kind: Any) -> tuple[str, ...]:
    """The fields, less those that the constructor derives from the others."""
    if not dataclasses.is_dataclass(kind):
        return tuple(kind._fields)
    return tuple(f.name for f in dataclasses.fields(kind) if f.init or f.name in defaults(kind))


def defaults(kind: Any) -> Mapping[str, object]:
    unset = dataclasses.MISSING
    return {
        f.name: f.default if f.default_factory is unset else f.default_factory()
        for f in (dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ())
        if f.default is not unset or f.default_factory is not unset
    }


def field_types(kind: type) -> Mapping[str, object]:
    """Each field's annotation, or ``object`` if that cannot be resolved."""
    hints: Mapping[str, object] = {}
    with suppress(NameError):
        hints = get_type_hints(kind)
    return {name: hints.get(name, object) for name in field_names(kind)}


def result_types(parts: Iterable[object]) -> list[object]:
    """What these functions, or the ``ss`` and ``mle`` of these models, are annotated to return."""
    found = []
    for part in parts:
        for f in (part, getattr(part, "ss", None), getattr(part, "mle", None)):
            with suppress(NameError, TypeError):  # it is not annotated, or is no function
                found.append(get_type_hints(f).get("return"))
    return found


def builder(kind: type) -> "Builder":
    return Builder(kind, frozenset(_parameters(kind)))


@dataclasses.dataclass(frozen=True)
class Builder:
    """The constructor checks the fields that it takes. The rest, such as a prior, are then set."""

    kind: type
    taken: frozenset[str]

    def __call__(self, /, **fields: object) -> object:
        value = self.kind(**{name: x for name, x in fields.items() if name in self.taken})
        for name in fields.keys() - self.taken:
            object.__setattr__(value, name, fields[name])
        return value


def classes_in(kinds: Iterable[object], *, ours: bool) -> list[type]:
    """The library's or the user's records and enums that these types, or their fields, mention."""
    found: list[type] = []
    waiting = list(kinds)
    while waiting:
        kind: Any = waiting.pop()
        waiting += get_args(kind)
        kind = get_origin(kind) or kind
        if not isinstance(kind, type) or is_ours(kind) != ours or kind in found:
            continue
        if is_record(kind) or isinstance(kind, enum.EnumType):
            found.append(kind)
            waiting += field_types(kind).values() if is_record(kind) else ()
    return found
