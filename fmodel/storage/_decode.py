"""From plain JSON data to a value. Only the types of the format, and the caller's, are built."""

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fmodel.core import show
from fmodel.storage._checks import check
from fmodel.storage._encode import MOST_DEPTH
from fmodel.storage._fields import StorageError, builder, conforms, describe, field_names, name_of
from fmodel.storage._plain import PLAIN, Recipe
from fmodel.storage._records import RECORDS


@dataclass(frozen=True)
class Decoder:
    """What the caller gave: the parts of a model that are not data, by place, and some classes."""

    supplied: Mapping[str, object]
    classes: Iterable[type]

    @cached_property
    def _recipes(self) -> Mapping[str, Recipe]:
        return {
            **PLAIN,
            **RECORDS,
            "Supplied": Recipe({"place": str, "name": str}, self._part),
            "Instance": Recipe({"of": str, "fields": Mapping[str, object]}, self._instance),
            "Member": Recipe({"of": str, "name": str}, self._member),
        }

    def decode(self, data: object, where: str = "value", depth: int = 0) -> Any:
        """The value at the place ``where`` of a document."""
        if depth >= MOST_DEPTH:
            raise StorageError(f"the value is nested more than {MOST_DEPTH} deep")
        if isinstance(data, list):
            return tuple(
                self.decode(x, f"{where}[{i}]", depth + 1) if isinstance(x, list | dict) else x
                for i, x in enumerate(data)
            )
        if not isinstance(data, dict):
            return data
        name = data.get("type")
        if not isinstance(name, str):
            raise StorageError(f'{where} has no "type"')
        if (recipe := self._recipes.get(name)) is None:
            raise StorageError(f"{where} has the unknown type {show(name)}")
        given = [key for key in data if key != "type"]
        if not recipe.fields.keys() - recipe.optional <= set(given) <= recipe.fields.keys():
            wanted = list(recipe.fields)
            raise StorageError(f"{where}, a {name}, needs the fields {wanted}, not {show(given)}")
        fields = {key: self.decode(data[key], f"{where}.{key}", depth + 1) for key in given}
        for key, value in fields.items():
            if not conforms(value, kind := recipe.fields[key]):
                raise StorageError(
                    f"{where}.{key} must be of type {name_of(kind)}, not {describe(value)}"
                )
        try:
            check(built := recipe.build(**fields))
        except StorageError:
            raise
        except Exception as error:  # damaged fields can trip a constructor in any way
            raise StorageError(f"{where} is not a valid {name}: {error}") from error
        return built

    def _part(self, place: str, name: str) -> object:
        """The caller's model stands somewhere inside the value, so its places are the ends."""
        ends = [own for own in self.supplied if place.endswith(own)]
        if not ends:
            fault = "model= has no such part" if self.supplied else "no code is stored"
            raise StorageError(
                f"the model holds {show(name)} at {place or 'its top'}, and {fault}; "
                "build the model as it was, and pass it as loads(text, kind, model=...)"
            )
        return self.supplied[max(ends, key=len)]

    def _class(self, name: str) -> Any:
        named = {kind for kind in self.classes if kind.__name__ == name}
        if len(named) > 1:
            raise StorageError(f"two classes are named {show(name)}; rename one")
        if not named:
            raise StorageError(
                f"the text holds an instance of your class {show(name)}; pass that class in "
                "loads(text, kind, types=[...]), or if it is a model, the model as model="
            )
        return named.pop()

    def _instance(self, of: str, fields: Mapping[str, object]) -> object:
        kind = self._class(of)
        if unknown := fields.keys() - set(field_names(kind)):
            raise ValueError(f"{of} has no field {show(min(unknown))}")
        value = builder(kind)(**fields)
        if not isinstance(value, tuple):  # a constructor that converts must not do so twice
            for name, stored in fields.items():
                if type(getattr(value, name)) is type(stored):
                    object.__setattr__(value, name, stored)
        return value

    def _member(self, of: str, name: str) -> enum.Enum:
        member: enum.Enum = self._class(of).__members__[name]
        return member
