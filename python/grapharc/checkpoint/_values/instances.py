"""Takes models and dataclasses apart and puts them together. No constructor and no validator runs."""

import dataclasses
import warnings
from collections.abc import Collection
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticUndefined

from grapharc._errors import StoredClassError, listing

Attributes = dict[str, Any]


def model_parts(model: BaseModel) -> tuple[Any, ...]:
    """The arguments of `build_model`, after the class."""
    others = model.__pydantic_extra__, model.__pydantic_private__
    declared = list(type(model).__pydantic_fields__)
    return _own_dict(model), sorted(model.__pydantic_fields_set__), *others, declared


def build_model(
    cls: type[BaseModel],
    stored: Attributes,
    given: Collection[str],
    extra: Attributes | None,
    private: Attributes | None,
    declared: Collection[str] | None = None,
) -> BaseModel:
    """`declared` are the fields that the class had when it was stored, if those are not just the stored."""
    declared = stored.keys() if declared is None else declared
    fields: Attributes = {}
    for name, info in cls.__pydantic_fields__.items():
        if name in stored or (name not in declared and name in (extra or ())):
            fields[name] = stored[name] if name in stored else (extra or {})[name]
        elif name not in declared:
            if info.is_required():
                raise _lacks(cls, name)
            fields[name] = info.get_default(call_default_factory=True, validated_data=fields)
    gone = {name: value for name, value in stored.items() if name in declared and name not in fields}
    if cls.model_config.get("extra") == "allow":
        extra = {name: value for name, value in (gone | (extra or {})).items() if name not in fields}
    elif gone:
        _warn_of_gone(cls, gone)
        given = set(given) - gone.keys()

    model = object.__new__(cls)
    vars(model).update(fields, **{name: value for name, value in stored.items() if name not in declared})
    object.__setattr__(model, "__pydantic_fields_set__", set(given))
    if not cls.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_extra__", extra)
        object.__setattr__(model, "__pydantic_private__", _with_defaults(cls, private))
    return model


def _with_defaults(cls: type[BaseModel], private: Attributes | None) -> Attributes | None:
    added = {
        name: attribute.get_default(call_default_factory=True)
        for name, attribute in cls.__private_attributes__.items()
        if name not in (private or ())
    }
    added = {name: value for name, value in added.items() if value is not PydanticUndefined}
    return added | (private or {}) if added else private


def attributes_of(instance: Any) -> Attributes:
    slots = _slots_of(type(instance))  # type: ignore[arg-type]
    in_slots = {name: getattr(instance, name) for name in slots if hasattr(instance, name)}
    found = in_slots | _own_dict(instance)
    # `Box[int](1)` leaves this behind. It is no part of the value.
    found.pop("__orig_class__", None)
    return found


def build_instance(cls: type, stored: Attributes) -> Any:
    instance: Any = object.__new__(cls)
    stored, gone = dict(stored), []
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.name in stored or (hasattr(cls, field.name) and not _is_slot(cls, field.name)):
            continue
        if field.default is not dataclasses.MISSING:
            stored[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            stored[field.name] = field.default_factory()
        elif field.init:
            raise _lacks(cls, field.name)
    for name, value in stored.items():
        if _is_slot(cls, name):
            object.__setattr__(instance, name, value)
        elif hasattr(instance, "__dict__"):
            vars(instance)[name] = value
        else:
            gone.append(name)
    _warn_of_gone(cls, gone)
    return instance


def build_named_tuple(cls: Any, stored: Attributes) -> Any:
    values = cls._field_defaults | stored
    for name in set(cls._fields) - values.keys():
        raise _lacks(cls, name)
    _warn_of_gone(cls, stored.keys() - set(cls._fields))
    return tuple.__new__(cls, [values[name] for name in cls._fields])


def _own_dict(instance: Any) -> Attributes:
    cls = type(instance)
    return {
        name: value
        for name, value in getattr(instance, "__dict__", {}).items()
        if not isinstance(getattr(cls, name, None), cached_property)
    }


@lru_cache(maxsize=4096)
def _slots_of(cls: type) -> list[str]:
    return [name for base in reversed(cls.__mro__) for name in vars(base) if _is_slot(base, name)]


def _is_slot(cls: type, name: str) -> bool:
    return isinstance(getattr(cls, name, None), MemberDescriptorType) and not name.endswith("__")


def _lacks(cls: type, name: str) -> StoredClassError:
    return StoredClassError(
        f"a stored {cls.__module__}.{cls.__qualname__} lacks the field {name!r}, "
        "which its class has gained since; give that field a default"
    )


def _warn_of_gone(cls: type, names: Collection[str]) -> None:
    if names:
        warnings.warn(
            f"a stored {cls.__module__}.{cls.__qualname__} has the fields {listing(names)}, "
            "which its class no longer has; they are left out",
            stacklevel=1,
        )
