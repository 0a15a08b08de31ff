"""Checks values that have been through their validators already, and may have been edited since.

pydantic takes any instance of a model or a dataclass on trust, and to validate one again would transform
it twice. So it is held against a form of its schema that has only what the schema's output must satisfy.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from enum import Enum
from functools import cached_property, lru_cache, partial
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import PydanticKnownError, SchemaError

from grapharc._errors import BudgetExceeded
from grapharc._state.core_schemas import (
    Definitions,
    Rewriter,
    Schema,
    calling,
    dict_of,
    function_of,
    is_library_code,
    record_of,
    runs_user_code,
    split,
    unwrapped,
    walk,
    with_children,
)
from grapharc._state.isolation import detach
from grapharc._state.validators import may_raise, takes_own_output

Validate = Callable[[Any], Any]

# Records below this depth wait in a list, so that a long chain of them cannot exhaust the stack.
_MAX_DEPTH = 24
_CONSTRAINTS = frozenset(
    {"gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "now_op"}
    | {"max_digits", "decimal_places", "allow_inf_nan", "tz_constraint"}
)


class Rigor(Enum):
    # The value has its declared type, and meets its constraints.
    EXACT = "exact"
    # It could be converted to such a value.
    LAX = "lax"
    # It could be converted to its declared type.
    TYPE = "type"


def same(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except BudgetExceeded:
        raise
    except Exception:
        # An array has no single truth value, and a cycle has no end.
        return False


def transforms(schema: Schema, definitions: Definitions) -> bool:
    """Whether its output may be changed or refused if it is validated again. Instances never are."""
    return any(
        part["type"] == "json" or _is_opaque(function_of(part))
        for part in walk(schema, definitions, into_records=False)
    )


def _is_opaque(function: Any) -> bool:
    return function is not None and not is_library_code(function) and not takes_own_output(function)


class OutputRewriter(Rewriter):
    """Gives the schema that every output of a schema passes."""

    def field(self, schema: Schema, rigor: Rigor) -> Schema:
        checked = self.rewrite(schema, rigor)
        return calling("wrap", partial(_unless_default, schema), checked) if _has_default(schema) else checked

    def rewrite(self, schema: Schema, rigor: Rigor) -> Schema:
        kind, again = schema["type"], partial(self.rewrite, rigor=rigor)
        if kind == "definition-ref":
            return self.reference(schema, again, rigor.value)
        if (record := record_of(schema)) is not None:
            check = RecordCheck(schema, self.definitions)
            classes = record.get("generic_origin") or record["cls"]
            return calling("after", check.visit, {"type": "is-instance", "cls": classes})
        if kind in ("default", "json"):
            return again(schema.get("schema") or {"type": "any"})
        if kind in ("generator", "call"):
            return {"type": "any"}
        if function_of(schema) is not None:
            return self._function(schema, rigor)
        if kind == "chain":
            steps = schema["steps"]
            changing = [index for index, step in enumerate(steps) if transforms(step, self.definitions)]
            schema = schema | {"steps": steps[max(changing, default=0) :]}
        dropped = {"validation_alias", *(_CONSTRAINTS if rigor is Rigor.TYPE else ())}
        kept = {key: value for key, value in with_children(schema, again).items() if key not in dropped}
        return kept | {"strict": rigor is Rigor.EXACT}

    def _function(self, schema: Schema, rigor: Rigor) -> Schema:
        function, inner = function_of(schema), schema.get("schema")
        if is_library_code(function) or (rigor is not Rigor.TYPE and takes_own_output(function)):
            if inner is None:
                return schema
            if inner["type"] == "literal" and is_library_code(function):
                # With `use_enum_values`, it has put each member's value in its place.
                values = [getattr(one, "value", one) for one in inner["expected"]]
                return {**inner, "expected": values + inner["expected"]}
            # As `sorted` does, it may give another container than it got.
            return schema | {"schema": self.rewrite(inner, rigor) | {"strict": False}}
        if inner is None:
            return calling("plain", _any_object)
        if schema["type"] == "function-before":
            return self.rewrite(inner, rigor)
        # The constraints were for what it was given, and say nothing of what it made.
        return calling("wrap", _unless_made, self.rewrite(inner, Rigor.TYPE))


def _has_default(schema: Schema) -> bool:
    return schema["type"] == "default" and not schema.get("default_factory_takes_data")


def _unless_default(schema: Schema, value: Any, check: Validate) -> Any:
    """pydantic does not validate a default."""
    try:
        return check(value)
    except (ValidationError, TypeError, AttributeError):
        factory = schema.get("default_factory")
        default = factory() if factory else schema.get("default")
        # A factory such as `uuid4` makes another value each time.
        if same(value, default) or (factory and type(value) is type(default) and not _passes(check, default)):
            return value
        raise


def _passes(check: Validate, value: Any) -> bool:
    try:
        check(value)
    except ValidationError:
        return False
    return True


def _unless_made(value: Any, check: Validate) -> Any:
    """A validator may make an object of any class, as that of a custom type does from a string."""
    try:
        return check(value)
    except ValidationError:
        if type(value).__module__ == "builtins":
            raise
    return _any_object(value)


def _any_object(value: Any) -> Any:
    check = _check_of(type(value)) if isinstance(value, BaseModel) else None
    return value if check is None else check.visit(value)


class _Traversal:
    __slots__ = ("depth", "is_in_copy", "seen", "waiting")

    def __init__(self) -> None:
        self.depth = 0
        self.is_in_copy = False
        # By their ids: the records that passed or are being checked, kept alive.
        self.seen: dict[int, Any] = {}
        self.waiting: list[tuple[RecordCheck, Any, bool]] = []


_traversal: ContextVar[_Traversal | None] = ContextVar("grapharc_traversal", default=None)


class RecordCheck:
    """For the instances of one model or dataclass, and of its subclasses."""

    def __init__(self, schema: Schema, definitions: Definitions) -> None:
        record = record_of(schema)
        assert record is not None
        self._schema, self._record, self._definitions = schema, record, definitions
        self._class: Any = record["cls"]
        self._is_model = record["type"] == "model"
        self._members = unwrapped(record["schema"], definitions)
        self._forbids_extras = record.get("config", {}).get("extra_fields_behavior") == "forbid"

    def visit(self, record: Any) -> Any:
        """Give `record` back untouched, or raise as a validator does."""
        if (traversal := _traversal.get()) is not None:
            self._enter(record, traversal)
            return record
        token = _traversal.set(traversal := _Traversal())
        try:
            self._enter(record, traversal)
            while traversal.waiting:
                check, deep, traversal.is_in_copy = traversal.waiting.pop()
                check._enter(deep, traversal)
        finally:
            _traversal.reset(token)
        return record

    def _enter(self, record: Any, traversal: _Traversal) -> None:
        if (key := id(record)) in traversal.seen:
            return
        was_in_copy = traversal.is_in_copy
        if traversal.depth == _MAX_DEPTH:
            traversal.waiting.append((self, record, was_in_copy))
            return
        kind: type = type(record)
        is_subclass = kind is not self._class and isinstance(record, self._class)
        check = (_check_of(kind) if is_subclass else None) or self
        traversal.seen[key] = record
        traversal.depth += 1
        try:
            if check._runs_user_code and not was_in_copy:
                record, traversal.is_in_copy = detach(record), True
                traversal.seen[id(record)] = record
            check._check(record)
        except BaseException:
            # Another member of a union may come to it.
            del traversal.seen[key]
            raise
        finally:
            traversal.depth -= 1
            traversal.is_in_copy = was_in_copy

    def _check(self, record: Any) -> None:
        if not self._is_model:
            self._check_fields(
                {name: getattr(record, name) for name in self._fields if hasattr(record, name)}
            )
        else:
            self._check_fields(record.__dict__)
            if self._forbids_extras and not record.__pydantic_fields_set__ <= self._fields.keys():
                raise PydanticKnownError("extra_forbidden")
            if self._check_extras is not None:
                self._check_extras(record.__pydantic_extra__ or {})
        for hook in self._hooks:
            # Each record is judged as it is, whatever the hooks of its members or its holder would edit.
            hook(detach(record))

    @cached_property
    def _fields(self) -> dict[str, Schema]:
        if self._record.get("root_model"):
            return {"root": self._record["schema"]}
        fields = self._members["fields"]
        if self._is_model:
            return {name: field["schema"] for name, field in fields.items()}
        return {
            field["name"]: field["schema"]
            for field in fields
            # One that `__init__` does not take may never be set.
            if not field.get("init_only")
            and (field.get("init", True) or field["schema"]["type"] == "default")
        }

    @cached_property
    def _check_fields(self) -> Validate:
        rewriter = OutputRewriter(self._definitions)
        # LangChain's defaults are valid, and its messages are many.
        rewrite = rewriter.rewrite if is_library_code(self._class) else rewriter.field
        fields = {name: rewrite(schema, Rigor.EXACT) for name, schema in self._fields.items()}
        config = self._record.get("config")
        return rewriter.compile(dict_of(fields, required=True) | {"config": config}, config).validate_python

    @cached_property
    def _check_extras(self) -> Validate | None:
        if self._record.get("root_model") or (schema := self._members.get("extras_schema")) is None:
            return None
        rewriter = OutputRewriter(self._definitions)
        extras = {"type": "dict", "values_schema": rewriter.rewrite(schema, Rigor.EXACT)}
        return rewriter.compile(extras, self._record.get("config")).validate_python

    @cached_property
    def _hooks(self) -> list[Validate]:
        """The class's own checks of a whole instance."""
        if is_library_code(self._class):
            return []
        hooks: list[Validate] = []
        post_init = getattr(self._class, "model_post_init" if self._is_model else "__post_init__", None)
        if post_init is not None and may_raise(inspect.unwrap(post_init)):
            if self._is_model:
                hooks.append(lambda record: post_init(record, None))
            elif len(inspect.signature(post_init).parameters) == 1:
                hooks.append(post_init)
        if self._schema is not self._record:
            hooks.append(Rewriter({}).compile(self._around_any(self._schema), None).validate_python)
        return hooks

    def _around_any(self, schema: Schema) -> Schema:
        if schema is self._record:
            return {"type": "any"}
        inner = self._around_any(schema["schema"])
        return inner if schema["type"] == "function-before" else schema | {"schema": inner}

    @cached_property
    def _runs_user_code(self) -> bool:
        return any(
            runs_user_code(one, self._definitions, into_records=False) for one in self._fields.values()
        )


@lru_cache(maxsize=512)
def _check_of(kind: type) -> RecordCheck | None:
    """None for a class that pydantic has no schema for, outside the class that holds it."""
    with suppress(PydanticUserError, SchemaError):
        schema, definitions = split(TypeAdapter(kind).core_schema)
        if record_of(schema) is not None:
            return RecordCheck(schema, definitions)
    return None


class WriteRewriter(Rewriter):
    """Gives a schema that validates as the original does, but checks the instances that it would trust."""

    def rewrite(self, schema: Schema) -> Schema:
        if schema["type"] == "definition-ref":
            return self.reference(schema, self.rewrite)
        if (record := record_of(schema)) is None:
            return with_children(schema, self.rewrite)
        kind, visit = record["cls"], RecordCheck(schema, self.definitions).visit
        if is_library_code(kind):
            return calling("after", visit, self._inside(schema, record))
        built = self._inside(schema, record)
        if schema is not record:
            built = calling("wrap", partial(_without_repeating, kind, visit), built)
        elif not record.get("custom_init"):
            return calling("before", partial(_if_instance, kind, visit), built)
        # Its `__init__` validates by the class's own schema, which trusts the instances among its arguments.
        return calling("after", visit, built) if record.get("custom_init") else built

    def _inside(self, schema: Schema, record: Schema) -> Schema:
        if schema is record:
            return with_children(schema, self.rewrite)
        return schema | {"schema": self._inside(schema["schema"], record)}


def _if_instance(kind: type, visit: Validate, value: Any) -> Any:
    return visit(value) if isinstance(value, kind) else value


def _without_repeating(kind: type, visit: Validate, value: Any, validate: Validate) -> Any:
    """pydantic runs a model's validators on an instance too.

    What they derive from its fields is brought up to date. What they would change each time is not repeated.
    """
    if not isinstance(value, kind):
        return validate(value)
    once = validate(detach(value))
    return visit(once if not same(once, value) and same(validate(detach(once)), once) else value)
