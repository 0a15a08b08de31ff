"""How stored state is presented to a node or a router."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.graph import StateGraph
from pydantic import BaseModel, ValidationError

from grapharc._bytecode import attributes_read
from grapharc._callables import takes_two_arguments
from grapharc._redaction.marker import Redacted
from grapharc._state.construction import constructor_of
from grapharc._state.field_rules import FieldRule, field_rules
from grapharc._state.isolation import detach_fields
from grapharc._state.secrets import Secrets

Values = dict[str, Any]

# A class that defines one of these has a say in what its fields, or their copies, are.
_ACCESS_HOOKS = ("__new__", "__getattribute__", "__deepcopy__")


def has_fields(schema: object) -> bool:
    """Whether a view of the state can be made from `schema`."""
    return isinstance(schema, type) and (issubclass(schema, BaseModel) or bool(typing.get_type_hints(schema)))


def displaced_reducers(channels: Mapping[str, Any]) -> dict[str, Any]:
    """The channel of each field whose reducer LangGraph has passed over, since `Redacted` follows it."""
    restored = {}
    for name, channel in channels.items():
        metadata: Any = getattr(channel.typ, "__metadata__", ()) if type(channel) is LastValue else ()
        others = [item for item in metadata if item is not Redacted]
        if others and metadata[-1] is Redacted and callable(others[-1]) and takes_two_arguments(others[-1]):
            restored[name] = BinaryOperatorAggregate(channel.typ, others[-1])
            restored[name].key = name
    return restored


class Reads(NamedTuple):
    """The fields that a function loads from an instance of `model`, with which it does nothing else."""

    model: type[BaseModel]
    names: frozenset[str]
    # Whether all are declared as scalars, and so mostly need no copy.
    are_scalars: bool


class View:
    """The fields that `schema` names, as an instance of it. A `TypedDict` gets a plain dict."""

    # Strict state is valid as it is stored.
    is_validated = True

    def __init__(self, schema: type[Any]) -> None:
        self.schema = schema
        # LangGraph is the authority on what an annotation means for a field.
        graph = StateGraph(schema)
        self.channels = graph.channels | displaced_reducers(graph.channels)
        self.secrets = Secrets([schema])
        self.managed = graph.managed

    @cached_property
    def rules(self) -> dict[str, FieldRule] | None:
        """By field, if each can be validated and copied without the others."""
        schema = self.schema
        if not issubclass(schema, BaseModel) or any(
            inspect.getattr_static(schema, hook) is not inspect.getattr_static(BaseModel, hook)
            for hook in _ACCESS_HOOKS
        ):
            return None
        return field_rules(schema)

    def reads_of(self, fn: object) -> Reads | None:
        """None if `fn` may read any field."""
        names = attributes_read(fn)
        return None if names is None else self.reads_among(names, are_all_needed=True)

    def reads_among(self, wanted: Collection[str], *, are_all_needed: bool = False) -> Reads | None:
        """Those of the `wanted` names that are fields, or None if they cannot be had apart."""
        schema, names = self.schema, frozenset(wanted).intersection(self.rules or ())
        if self.rules is None or (are_all_needed and len(names) < len(wanted)):
            return None
        # A deprecated field has a descriptor, which warns.
        has_descriptor = any(name in vars(base) for base in schema.__mro__ for name in names)
        if has_descriptor:
            return None
        return Reads(schema, names, all(self.rules[name].is_scalar for name in names))

    def build(self, values: Values) -> Any:
        """An instance that may share objects with `values`. None of the user's code has seen those."""
        try:
            return self._build(values)
        except ValidationError as error:
            self.secrets.hide_in(error, values)
            raise
        except Exception as error:
            self.secrets.hide_on_trace(error, values)
            raise

    @cached_property
    def _build(self) -> Callable[[Values], Any]:
        schema = self.schema
        if not self.is_validated:
            return self.construct
        if issubclass(schema, BaseModel):
            return self._guarding(self._model_builder())
        if not dataclasses.is_dataclass(schema):
            return dict

        def build(values: Values) -> Any:
            return schema(**values)

        return build if _only_assigns(schema) else self._on_copies(build)

    def _model_builder(self) -> Callable[[Values], Any]:
        schema = self.schema
        if any(field.validation_alias for field in schema.model_fields.values()):
            return partial(schema.model_validate, by_name=True)
        if schema.__pydantic_complete__ and not schema.__pydantic_decorators__.model_validators:
            # What `schema(**values)` comes to, a custom `__init__` included.
            return typing.cast(Callable[[Values], Any], schema.__pydantic_validator__.validate_python)
        return lambda values: schema(**values)

    def _guarding(self, build: Callable[[Values], Any]) -> Callable[[Values], Any]:
        if self.rules is None:
            return self._on_copies(build)
        if not (exposed := {name: rule for name, rule in self.rules.items() if rule.runs_user_code}):
            return build
        return lambda values: build(
            values | {name: rule.guarded(values[name]) for name, rule in exposed.items() if name in values}
        )

    @staticmethod
    def _on_copies(build: Callable[[Values], Any]) -> Callable[[Values], Any]:
        return lambda values: build(detach_fields(values))

    @cached_property
    def construct(self) -> Callable[[Values], Any]:
        """Makes an instance of values that are valid already."""
        return constructor_of(self.schema)


def _only_assigns(dataclass: Any) -> bool:
    is_generated = dataclass.__init__.__code__.co_filename.startswith("<string")
    has_hooks = hasattr(dataclass, "__post_init__") or hasattr(dataclass, "__pydantic_validator__")
    sets_plainly = dataclass.__dataclass_params__.frozen or dataclass.__setattr__ is object.__setattr__
    return is_generated and sets_plainly and not has_hooks
