"""How stored state is presented to a node or a router."""

import dataclasses
import typing
from collections.abc import Callable
from functools import partial
from typing import Any

from langgraph.graph import StateGraph
from pydantic import BaseModel


def has_fields(schema: object) -> bool:
    """Whether a view of the state can be made from `schema`."""
    return isinstance(schema, type) and (issubclass(schema, BaseModel) or bool(typing.get_type_hints(schema)))


class View:
    """The fields that `schema` names, as an instance of it. A `TypedDict` gets a plain dict."""

    def __init__(self, schema: type[Any]) -> None:
        self.schema = schema
        # LangGraph is the authority on what an annotation means for a field.
        graph = StateGraph(schema)
        self.channels = graph.channels
        self.managed = graph.managed
        self.build: Callable[[dict[str, Any]], Any] = self._builder()

    def _builder(self) -> Callable[[dict[str, Any]], Any]:
        schema = self.schema
        if issubclass(schema, BaseModel):
            if any(field.validation_alias for field in schema.model_fields.values()):
                return partial(schema.model_validate, by_name=True)
            if schema.__pydantic_complete__ and not schema.__pydantic_decorators__.model_validators:
                # What `schema(**values)` comes to, a custom `__init__` included.
                return schema.__pydantic_validator__.validate_python
        if issubclass(schema, BaseModel) or dataclasses.is_dataclass(schema):
            return lambda values: schema(**values)
        return dict
