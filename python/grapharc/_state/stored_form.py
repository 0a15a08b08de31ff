"""Strict state on its way into a checkpoint, and back.

LangGraph's serializer has no tuples and no URLs, and it rebuilds a model by validating it again.
"""

import dataclasses
import operator
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, reduce
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from langgraph.constants import START
from langgraph.types import Overwrite
from pydantic import AnyUrl, BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.networks import _BaseMultiHostUrl

from grapharc._state.validators import parts_of, validators_of

# Names the class of a model that is stored as the dict of its fields.
_CLASS = "__grapharc_model__"
_URLS = (AnyUrl, _BaseMultiHostUrl)


class StoredForm:
    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model
        self._converters: dict[tuple[type[BaseModel], str], Callable[[Any], Any]] = {}

    @cached_property
    def _models(self) -> dict[str, type[BaseModel]]:
        """The declared models that the serializer would refuse, or would not give back as they were."""
        declared = _within(self._model.model_fields.values())
        return {_name(part): part for part in declared if _is_model(part) and _needs_care(part)}

    @cached_property
    def _encoded_fields(self) -> frozenset[str]:
        fields = self._model.model_fields
        return frozenset(
            name
            for name, info in fields.items()
            if any(
                _is_url(part) or (_is_model(part) and _name(part) in self._models) for part in _within([info])
            )
        )

    def encode(self, name: str, value: Any) -> Any:
        return self._encoded(value) if name in self._encoded_fields else value

    def encode_write(self, channel: str, value: Any) -> Any:
        if channel != START or not self._encoded_fields:
            return self.encode(channel, value)
        if isinstance(value, list):
            return [
                dataclasses.replace(one, update=self.encode_write(START, one.update or {})) for one in value
            ]
        return {name: self.encode(name, given) for name, given in value.items()}

    def _encoded(self, value: Any) -> Any:
        if isinstance(value, _URLS):
            return str(value)
        if isinstance(value, BaseModel):
            if (name := _name(type(value))) not in self._models:
                return value
            return {_CLASS: name, **self._encoded(dict(value))}
        if isinstance(value, Overwrite):
            return Overwrite(self._encoded(value.value))
        if isinstance(value, dict):
            return {
                self._encoded(key) if isinstance(key, _URLS) else key: self._encoded(item)
                for key, item in value.items()
            }
        if type(value) in (list, tuple, set, frozenset, deque):
            return [self._encoded(item) for item in value]
        if dataclasses.is_dataclass(value) and any(
            map(_is_url, _within([FieldInfo(annotation=type(value))]))
        ):
            return {
                field.name: self._encoded(getattr(value, field.name)) for field in dataclasses.fields(value)
            }
        return value

    def decode(self, name: str, value: Any) -> Any:
        """A stored value or write with its models back. Nothing else is converted."""
        return self._decoded(value) if name in self._encoded_fields else value

    def _decoded(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decoded(item) for item in value]
        if isinstance(value, Overwrite):
            return Overwrite(self._decoded(value.value))
        if not isinstance(value, dict):
            return value
        fields = {key: self._decoded(item) for key, item in value.items() if key != _CLASS}
        if (model := self._models.get(value.get(_CLASS, ""))) is None:
            return fields
        return model.model_construct(**{key: self._typed(model, key, item) for key, item in fields.items()})

    def restore(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Stored values in their declared types, with the default of each field that was added since."""
        model, values = self._model, {}
        for name, info in model.model_fields.items():
            if name in stored:
                values[name] = self._typed(model, name, self.decode(name, stored[name]))
            elif not info.is_required():
                values[name] = info.get_default(call_default_factory=True, validated_data=values)
        return values

    def _typed(self, model: type[BaseModel], name: str, value: Any) -> Any:
        """A value that does not fit stays as it is, so that the thread can be read and repaired."""
        if name in model.model_fields:
            with suppress(ValidationError, TypeError):
                return self.convert(model, name, value)
        return value

    def convert(self, model: type[BaseModel], name: str, value: Any) -> Any:
        """By the field's type alone: no validator runs, and no constraint holds."""
        if (model, name) not in self._converters:
            self._converters[model, name] = _converter(model, model.model_fields[name])
        return self._converters[model, name](value)


def _converter(model: type[BaseModel], info: FieldInfo) -> Callable[[Any], Any]:
    config = ConfigDict(
        arbitrary_types_allowed=True, use_enum_values=model.model_config.get("use_enum_values", False)
    )
    bare: Any = _bare(info.annotation)
    try:
        # In a tuple, because a model, a dataclass or a TypedDict refuses a config.
        validate = TypeAdapter(tuple[bare], config=config).validator.validate_python
    except PydanticUserError:
        return lambda value: value
    return lambda value: validate((value,))[0]


def _bare(annotation: Any, aliases: tuple[Any, ...] = ()) -> Any:
    """`annotation` without anything that `Annotated` adds to it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _bare(arguments[0], aliases)
    if hasattr(annotation, "__value__") and origin is None and annotation not in aliases:
        return _bare(annotation.__value__, (*aliases, annotation))
    if origin is Literal or (bare := tuple(_bare(argument, aliases) for argument in arguments)) == arguments:
        return annotation
    return reduce(operator.or_, bare) if origin in (Union, UnionType) else origin[bare]


def _within(fields: Any) -> Iterator[Any]:
    return parts_of(
        [info.annotation for info in fields] + [item for info in fields for item in info.metadata]
    )


def _name(model: type) -> str:
    return f"{model.__module__}.{model.__qualname__}"


def _is_model(part: Any) -> bool:
    return isinstance(part, type) and issubclass(part, BaseModel)


def _is_url(part: Any) -> bool:
    return isinstance(part, type) and issubclass(part, _URLS)


def _needs_care(model: type[BaseModel]) -> bool:
    parts = [model, *_within(model.model_fields.values())]
    return any(_is_url(part) or (_is_model(part) and _is_rebuilt_badly(part)) for part in parts)


def _is_rebuilt_badly(model: type[BaseModel]) -> bool:
    if model.__module__.startswith(("langchain_core.", "grapharc.")):
        return False
    has_validators = any(validators_of(model, name) for name in model.model_fields)
    return has_validators or bool(
        model.__pydantic_decorators__.model_validators or model.model_config.get("strict")
    )
