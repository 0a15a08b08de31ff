"""The fields of a state that hold secrets, and what the trace and errors show in their place."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from traceback import walk_tb
from typing import Any

from langgraph.channels import BaseChannel
from langgraph.types import Overwrite
from pydantic import BaseModel

from grapharc._errors import quote
from grapharc._langgraph.pregel import ROOT
from grapharc._redaction.marker import MASK
from grapharc._redaction.masking import Masker
from grapharc._redaction.rules import Rule, any_secrets, fields_of, is_record, rule_of
from grapharc._redaction.text import texts_of
from grapharc._state.masked_errors import ErrorMasker, raise_as_it_is
from grapharc._state.reducers import EMPTY, overwritten
from grapharc.observe._values import OVERWRITE_KEY, SERIES_KEY


class Secrets:
    """A field is secret wherever its name occurs, if any of the `classes` declares it so."""

    def __init__(self, classes: Iterable[Any]) -> None:
        self.classes = list({id(kind): kind for kind in classes}.values())

    @cached_property
    def _state(self) -> Rule:
        """Not before the first run, since a class with forward references may be completed until then."""
        state = Rule()
        for kind in self.classes:
            fields = fields_of(kind) if isinstance(kind, type) else {}
            for name, rules in (fields or {ROOT: [rule_of(kind)]}).items():
                state.fields.setdefault(name, []).extend(rules)
        return state

    @cached_property
    def fields(self) -> dict[str, list[Rule]]:
        """Only those that have secrets."""
        return {name: rules for name, rules in self._state.fields.items() if any_secrets(rules)}

    def joined(self, other: "Secrets") -> "Secrets":
        return Secrets([*self.classes, *other.classes]) if other.fields else self

    def traced(self, delta: Mapping[str, Any]) -> dict[str, Any]:
        """Writes to the state as the trace shows them. The renderer sees to instances in other fields."""
        shown = dict(delta)
        if ROOT in shown and ROOT not in self._state.fields:
            # It was given in place of the whole state.
            shown[ROOT] = MASK
        for name in self.fields.keys() & shown.keys():
            try:
                shown[name] = _masked_write(Masker(), shown[name], self.fields[name])
            except Exception:
                # No value can make a run fail by being traced.
                shown[name] = MASK
        return shown

    def traced_from_caller(self, delta: Mapping[str, Any]) -> dict[str, Any]:
        """A `StateGraph` passes over a key that it lacks, which may be a secret's, misspelt."""
        return {name: one if name in self._state.fields else MASK for name, one in self.traced(delta).items()}

    def traced_within(self, value: Any) -> Any:
        """For a question or an answer, which may hold the state or an update of it at any depth."""
        done: dict[int, Any] = {}

        def shown(part: Any) -> Any:
            if not isinstance(part, dict | list | tuple) or is_record(type(part)):
                return part
            if id(part) not in done:
                # A cycle finds this.
                done[id(part)] = MASK
                if isinstance(part, dict):
                    own = self.traced({name: part[name] for name in self.fields.keys() & part.keys()})
                    done[id(part)] = {key: own[key] if key in own else shown(part[key]) for key in part}
                else:
                    done[id(part)] = list(map(shown, part))
            return done[id(part)]

        try:
            return shown(value)
        except Exception:
            return MASK

    def quote(self, value: object) -> str:
        """For what was given in place of a state, and has no fields to go by."""
        return f"a value of the type {type(value).__name__}" if self.fields else quote(value)

    def texts_in(self, *states: Any) -> set[str]:
        """How their secrets may be printed. Each is an update, a state or a payload."""
        masker = Masker()
        for state in states:
            if isinstance(state, Mapping) or hasattr(state, "__dict__"):
                for name, value in (state if isinstance(state, Mapping) else vars(state)).items():
                    _search(masker, value, self.fields.get(name, []))
            elif isinstance(state, list):
                for part in state:
                    _search(masker, part, [self._state] if self.fields and type(part) is dict else [])
            _search(masker, state, self.fields.get(ROOT, []))
        return texts_of(masker.hidden)

    def hide_in(self, error: BaseException, *states: Any) -> None:
        """Mask an error of the runtime's and its causes. One that cannot be edited is raised anew."""
        if (shown := self.masked_error(error, *states)) is not error:
            raise_as_it_is(shown)

    def masked_error(self, error: BaseException, *states: Any) -> BaseException:
        return ErrorMasker(self.texts_in(*states), self._records, self.fields).masked(error)

    def hide_on_trace(self, error: BaseException, *states: Any) -> None:
        """Leave an error of the user's as it is, but note the text that any trace is to give for it."""
        ErrorMasker(self.texts_in(*states, *self._held_along(error)), self._records).note_traced_text(error)

    def _held_along(self, error: BaseException) -> list[dict[str, Any]]:
        """The secrets in the frames of `error`. Only they tell of a channel or a node that LangGraph runs."""
        held: list[dict[str, Any]] = []
        # The first is still running, and a snapshot of its locals would tie the error into a cycle.
        for frame, _ in islice(walk_tb(error.__traceback__), 1, None):
            # This is for an error, which a second one would hide.
            with suppress(Exception):
                local = dict(frame.f_locals)
                for value in local.values():
                    if (kind := type(value)) is dict:
                        held.append({name: value[name] for name in self.fields if name in value})
                    elif issubclass(kind, BaseChannel) and value.key in self.fields:
                        writes = [getattr(value, "value", None), *local.get("values", ())]
                        held.append({value.key: {SERIES_KEY: writes}})
                    elif rule_of(kind).has_secrets:
                        held.append({"": value})
        return held

    @cached_property
    def _records(self) -> dict[str, Rule]:
        """By the title that a `ValidationError` of theirs has."""
        inner = {rule.kind: rule for rule in self._state.reachable() if rule.fields and rule.has_secrets}
        records = inner | {kind: self._state for kind in self.classes if isinstance(kind, type)}
        return {title: rule for kind, rule in records.items() if kind for title in _titles(kind)}


def state_classes(graph: Any) -> list[Any]:
    """Those of a compiled `StateGraph` and its subgraphs. Any other graph has none."""
    if (builder := getattr(graph, "builder", None)) is None:
        return []
    children = (child for node in graph.nodes.values() for child in node.subgraphs)
    return [*builder.schemas, *(kind for child in children for kind in state_classes(child))]


def texts_in_writes(writes: Iterable[Any], rule: Rule) -> set[str]:
    masker = Masker()
    for write in writes:
        _search(masker, write, [rule])
    return texts_of(masker.hidden)


def _search(masker: Masker, write: Any, rules: list[Rule]) -> None:
    # This is for an error, which a second one would hide.
    with suppress(Exception):
        _masked_write(masker, write, rules)


def _titles(kind: type) -> Iterator[str]:
    yield kind.__name__
    if issubclass(kind, BaseModel) and (title := kind.model_config.get("title")):
        yield title


def _masked_write(masker: Masker, write: Any, rules: list[Rule]) -> Any:
    if type(write) is dict and write.keys() == {SERIES_KEY} and isinstance(write[SERIES_KEY], list):
        return {SERIES_KEY: [_masked_write(masker, one, rules) for one in write[SERIES_KEY]]}
    if (value := overwritten(write)) is EMPTY:
        return masker.mask(write, rules)
    value = masker.mask(value, rules)
    return Overwrite(value) if isinstance(write, Overwrite) else {OVERWRITE_KEY: value}
