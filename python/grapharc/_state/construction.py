"""Instances and defaults of a model, made without validation."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaValidator, core_schema

from grapharc._state.core_schemas import is_library_code
from grapharc._state.isolation import detach, detach_fields
from grapharc._state.reducers import EMPTY

_Model = TypeVar("_Model", bound=BaseModel)
_set = object.__setattr__


def constructed(model: type[_Model], values: dict[str, Any]) -> _Model:
    """What `model_construct` gives, but by field name alone, and for a field named `cls` too.

    `model_post_init` may edit what it finds, so a class that has one gets copies of the `values`.
    """
    values = detach_fields(values) if has_own_post_init(model) else values
    declared = model.__pydantic_fields__
    instance, fields = model.__new__(model), {}
    for name in declared:
        if name in values:
            fields[name] = values[name]
        elif (default := default_of(model, name, fields)) is not EMPTY:
            fields[name] = default
    _set(instance, "__dict__", fields)
    _set(instance, "__pydantic_fields_set__", declared.keys() & values.keys())
    if not model.__pydantic_root_model__:
        has_extras = model.model_config.get("extra") == "allow"
        extras = {name: values[name] for name in values if name not in declared} if has_extras else None
        _set(instance, "__pydantic_extra__", extras)
        _set(instance, "__pydantic_private__", None)
    if model.__pydantic_post_init__:
        instance.model_post_init(None)
    return instance


def has_own_post_init(model: type[BaseModel]) -> bool:
    """pydantic has one of its own, for private attributes."""
    return not is_library_code(model.model_post_init)


def constructor_of(model: type[_Model]) -> Callable[[dict[str, Any]], _Model]:
    """`constructed` for one class. pydantic's core does the work when there is a value for each field."""
    names = model.model_fields.keys()
    if model.__pydantic_post_init__ or model.__pydantic_root_model__:
        return partial(constructed, model)
    fields = core_schema.model_fields_schema(
        {name: core_schema.model_field(core_schema.any_schema()) for name in names},
        extra_behavior="allow" if model.model_config.get("extra") == "allow" else "ignore",
    )
    # Otherwise pydantic would take the class's own validator in place of this schema.
    build = SchemaValidator(core_schema.model_schema(model, fields), _use_prebuilt=False).validate_python

    def construct(values: dict[str, Any]) -> _Model:
        try:
            instance: _Model = build(values)
        except ValidationError:
            return constructed(model, values)
        return instance

    return construct


def default_of(model: type[BaseModel], name: str, values: dict[str, Any]) -> Any:
    """`EMPTY` for a required field. A factory that takes the other `values` gets copies."""
    if (info := model.__pydantic_fields__[name]).is_required():
        return EMPTY
    data = detach_fields(values) if info.default_factory_takes_validated_data else None
    return detach(info.get_default(call_default_factory=True, validated_data=data))
