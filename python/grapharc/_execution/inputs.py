"""Checks on what a caller hands to a run, before anything is stored or traced."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from langgraph.errors import EmptyInputError, InvalidUpdateError
from langgraph.types import Command
from pydantic import BaseModel, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from grapharc._errors import WritePermissionError
from grapharc._graph.routes import Destinations
from grapharc._savers.outages import explaining_outage
from grapharc._state.fields import ReducedField
from grapharc._state.isolation import detach
from grapharc._state.schema import StateSchema
from grapharc._state.strict import InvalidState, StrictSchema
from grapharc._waits import Waits

_T = TypeVar("_T")

# A `Command` in a list starts a thread, as a dict does. A bare one goes on with a thread.
Input = dict[str, Any] | list[Command[Any]] | Command[Any] | None


class Validated(dict[str, Any]):
    """The fields of an instance of a strict state class, which its validators have transformed already."""


def trusted_part(given: Input) -> dict[str, Any] | None:
    """It holds for the step that applies the input, and for no later write of the same values."""
    first = given[0] if given and isinstance(given, list) else given
    values = first.update if isinstance(first, Command) else first
    return values if isinstance(values, Validated) else None


class ThreadNeeded(BaseException):
    """The check cannot go on without the stored thread."""


# Gives a thread's stored values, or None if it has no checkpoint.
ReadThread = Callable[[], Waits[dict[str, Any] | None]]


class InputCheck:
    """One call's input, held against the schema and, where that matters, the stored thread."""

    def __init__(
        self,
        schema: StateSchema,
        entry: str,
        thread_id: str | None,
        *,
        checkpointed: bool,
        is_addressed: bool = False,
    ) -> None:
        """A call that `is_addressed` to one checkpoint always reads it, which shows that it exists."""
        self._is_addressed = is_addressed
        self._schema = schema
        self._entry = entry
        self._thread_id = thread_id
        self._checkpointed = checkpointed
        self._must_read = checkpointed and bool(thread_id)
        self._stored: dict[str, Any] | None = None

    def against(self, read: ReadThread, check: Callable[[], _T]) -> Waits[_T]:
        """Apply one of the checks, and read the thread only if it turns out to need that."""
        try:
            return check()
        except ThreadNeeded:
            pass
        with explaining_outage(self._thread_id):
            self._stored = yield from read()
        self._must_read = False
        return check()

    def stored(self) -> dict[str, Any]:
        return {**self._schema.start_values(), **(self._thread() or {})}

    def _thread(self) -> dict[str, Any] | None:
        if self._must_read:
            raise ThreadNeeded
        return self._stored

    def require_checkpoint(self) -> None:
        if self._is_addressed:
            self._thread()

    def _is_new_thread(self) -> bool:
        return self._thread() is None

    def _require_thread(self) -> None:
        if not self._checkpointed:
            raise RuntimeError(
                f"{self._entry} cannot use Command(resume=...) without checkpointer; "
                "pass a saver to compile()"
            )
        if self._is_new_thread():
            thread = self._thread_id
            why = f"thread {thread!r}: it has no checkpoint" if thread else "without a thread"
            raise ValueError(f"{self._entry} cannot resume {why}; pass the thread_id of the run that paused")

    def run_input(self, given: Any, destinations: Destinations) -> Input:
        self.require_checkpoint()
        if not self._schema.checks_input:
            unchecked: Input = self._schema.isolation.detach(given)
            return unchecked
        if given is None:
            self._check_stored({})
            return None
        if not isinstance(given, Command):
            return self._values(given)
        if given.graph is not None:
            raise WritePermissionError(f"{self._entry} takes a Command for the current graph only")
        if given.resume is None and not given.update and not given.goto and given.update != {}:
            raise EmptyInputError(
                f"{self._entry} got a Command with nothing in it. To answer a question with None, "
                "name it: Command(resume={question.id: None})"
            )
        if given.resume is not None:
            self._require_thread()
        update = dict(given.update) if isinstance(given.update, list | tuple) else given.update
        values = None if update is None else self._values(update)
        goto = destinations.check_goto(given.goto or (), self._entry)
        command = dataclasses.replace(given, update=values, goto=goto)
        if given.resume is None and self._is_new_thread():
            # LangGraph would apply a bare one twice: once as a command, and once as the input.
            return [command] if goto else values
        if not values:
            self._check_stored({})
        return dataclasses.replace(command, resume=detach(given.resume))

    def _check_stored(self, values: dict[str, Any]) -> None:
        schema = self._schema
        if isinstance(schema, StrictSchema) and (stored := self._thread()):
            replaced = {
                name: value
                for name, value in values.items()
                if not isinstance(schema.fields[name], ReducedField)
            }
            schema.check_stored(stored, self._thread_id, replaced)

    def state_update(
        self, values: object, as_node: str | None, writes: frozenset[str] | None
    ) -> dict[str, Any]:
        """The checks of `update_state`. `writes` is what `as_node` declared, if it is a node."""
        schema, entry = self._schema, self._entry
        if not isinstance(values, dict):
            raise WritePermissionError(f"{entry} takes a dict of state fields, got {type(values).__name__}")
        self.require_checkpoint()
        who = entry if as_node is None else f"{entry}(as_node={as_node!r})"
        allowed = schema.names if writes is None else writes
        # A validator may edit what it is given, which must not be the caller's.
        own = schema.storable(schema.known(values, entry))
        checked = schema.storable(schema.checked(own, who, allowed, self.stored))
        if isinstance(schema, StrictSchema):
            self._settle(schema, checked, as_validation_error=False)
            return checked
        for name, value in checked.items():
            try:
                schema.fields[name].check_beside(value, self._stored or {})
            except ValidationError as error:
                schema.fields[name].refuse(who, value, error)
        return checked

    def _settle(self, schema: StrictSchema, values: dict[str, Any], *, as_validation_error: bool) -> None:
        """Try `values` on the stored thread. The run applies them again."""
        stored, writes = self._thread(), {name: [value] for name, value in values.items()}
        try:
            schema.settle(stored or {}, writes, trusted_part(values))
        except InvalidState as invalid:
            cause = invalid.__cause__
            if as_validation_error and isinstance(cause, ValidationError):
                raise cause from None
            raise invalid.blaming(self._entry) from cause

    def _values(self, given: object) -> dict[str, Any]:
        schema = self._schema
        values = dict(
            schema.known(given if isinstance(given, dict) else self._attributes(given), self._entry)
        )
        if isinstance(schema, StrictSchema):
            values = schema.storable(
                {name: list(v) if isinstance(v, Iterator) else v for name, v in values.items()}
            )
            values = Validated(values) if isinstance(given, schema.model) else values
            self._check_stored(values)
            self._settle(schema, values, as_validation_error=True)
            return values
        failures: dict[str, ValidationError] = {}
        for name, value in values.items():
            field = schema.fields[name]
            try:
                converted = field.accept(field.expendable(value), self.stored)
                field.check_beside(converted, self._stored or {})
            except ValidationError as error:
                failures[name] = error
            else:
                if not field.keeps_as_given(value, converted):
                    values[name] = converted
        if failures:
            self._refuse(values, failures)
        return schema.storable(values)

    def _attributes(self, given: object) -> dict[str, Any]:
        """The fields of a model or a dataclass, but for a `None` that only stands for 'not given'."""
        if isinstance(given, BaseModel):
            fields = type(given).model_fields
            # A subclass of the schema may carry more than the state has.
            names = self._schema.fields if isinstance(given, self._schema.model) else fields
            return {
                name: value
                for name in names
                if (value := getattr(given, name, None)) is not None
                or name in given.model_fields_set
                or (fields[name].default is not None and hasattr(given, name))
            }
        annotated = [name for base in type(given).__mro__ for name in inspect.get_annotations(base)]
        if not annotated:
            shown = self._schema.secrets.quote(given)
            raise InvalidUpdateError(f"Expected dict, a state model, a Command or None, got {shown}")
        if dataclasses.is_dataclass(given):
            annotated = [field.name for field in dataclasses.fields(given)]
        return {name: getattr(given, name) for name in annotated if hasattr(given, name)}

    def _refuse(self, values: dict[str, Any], failures: dict[str, ValidationError]) -> None:
        """Raise for the failures, unless the state class's own validators or config make them good."""
        names = self._refused_by_model(values, set(failures))
        details = [
            InitErrorDetails(type=_same_error(line), loc=(name, *line["loc"]), input=line["input"])
            for name, error in failures.items()
            if name in names
            for line in error.errors()
        ]
        if details:
            error = ValidationError.from_exception_data(self._schema.model.__name__, details)
            raise self._schema.secrets.masked_error(error, values)

    def _refused_by_model(self, values: dict[str, Any], suspects: set[str]) -> set[str]:
        try:
            self._schema.view.build(self._schema.storable(values))
        except ValidationError as error:
            places = [line["loc"] for line in error.errors() if line["type"] != "missing" or line["loc"][1:]]
            if all(places):
                return suspects & {self._schema.name_of(place[0]) for place in places}
        except Exception:
            pass
        else:
            return set()
        return suspects


def _same_error(line: Any) -> PydanticCustomError:
    return PydanticCustomError(line["type"], line["msg"], line.get("ctx"))
