"""Reads stored state through a class, and validates only what is new since the last read."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from grapharc._core import common_prefix
from grapharc._errors import BudgetExceeded
from grapharc._state.field_rules import FieldRule
from grapharc._state.reducers import EMPTY
from grapharc._state.views import Reads, Values, View

_WORTHWHILE_LENGTH = 16
_UNSEEN: Any = object()


class Snapshot:
    """Stored state, of which a function is to get a copy: of `fields`, if it reads no others."""

    __slots__ = ("_reader", "_source", "fields")

    def __init__(
        self, source: Any, reader: "StateReader | None" = None, fields: Values | None = None
    ) -> None:
        """`source` is the instance, or the values of which `reader` makes one."""
        self._source = source
        self._reader = reader
        self.fields = fields

    def whole(self) -> Any:
        return self._source if self._reader is None else self._reader.whole(self._source)

    def fields_set(self) -> Collection[str]:
        names: Collection[str] = self._source.model_fields_set if self._reader is None else self._source
        return names


def whole_of(given: Any) -> Any:
    """A task's input, which is a snapshot or a payload."""
    return given.whole() if type(given) is Snapshot else given


class StateReader:
    """For one run, from any thread. Neither a stored nor a validated value is ever changed."""

    __slots__ = ("_passed", "_validated", "view")

    def __init__(self, view: View) -> None:
        self.view = view
        # By field, the last value that was found valid, and the last one that was read with what came of it.
        self._passed: Values = {}
        self._validated: dict[str, tuple[Any, Any]] = {}

    def snapshot(self, values: Values, reads: Reads | None) -> Snapshot:
        """It raises what the class raises for invalid `values`, whichever fields are read."""
        if reads is None:
            return Snapshot(self.whole(values))
        return Snapshot(values, self, self._fields(values, reads.names))

    def whole(self, values: Values) -> Any:
        view = self.view
        if view.is_validated and view.rules is not None:
            for value in values.values():
                if type(value) is list and len(value) >= _WORTHWHILE_LENGTH:
                    state = view.construct(self._fields(values, view.rules))
                    state.__pydantic_fields_set__.intersection_update(values)
                    return state
        return view.build(values)

    def _fields(self, values: Values, names: Collection[str]) -> Values:
        view, passed = self.view, self._passed
        fields: Values = {}
        assert view.rules is not None
        try:
            if not view.is_validated:
                return {name: values[name] for name in names}
            for name, rule in view.rules.items():
                value = values.get(name, EMPTY)
                if rule.takes_info:
                    self._read_beside(name, values, fields, is_wanted=name in names)
                    continue
                if name in names:
                    is_quick = rule.is_scalar and value is not EMPTY
                    fields[name] = rule.validate(value) if is_quick else self._read(name, rule, value)
                elif (earlier := passed.get(name, _UNSEEN)) is not value:
                    _check(rule, value, earlier)
                passed[name] = value
            return fields
        except BudgetExceeded:
            raise
        except Exception:
            pass
        # Again as a whole, so that the error is the class's own.
        built = vars(view.build(values))
        return {name: built[name] for name in names if name in built}

    def _read_beside(self, name: str, values: Values, fields: Values, *, is_wanted: bool) -> None:
        """Such a value has passed only along with those that its validators read."""
        rules = self.view.rules or {}
        reads = rules[name].reads or []
        stored = [values.get(one, EMPTY) for one in (name, *reads)]
        if not is_wanted and common_prefix(stored, self._passed.get(name)) == len(stored):
            return
        others = {
            other: fields[other] if other in fields else self._read(other, rules[other], value)
            for other, value in zip(reads, stored[1:], strict=True)
        }
        validated = rules[name].validate_beside(stored[0], others)
        self._passed[name] = stored
        if is_wanted:
            fields[name] = validated

    def _read(self, name: str, rule: FieldRule, value: Any) -> Any:
        if value is EMPTY:
            return rule.default()
        if rule.is_watched:
            return rule.validate(value)
        stored, validated = self._validated.get(name, (_UNSEEN, None))
        if stored is value:
            return validated
        kept = common_prefix(value, stored) if rule.is_itemwise and type(value) is list else 0
        # An item that is not valid may have been left out.
        if kept and len(validated) == len(stored):
            validated = (validated if kept == len(stored) else validated[:kept]) + rule.validate(value[kept:])
        else:
            validated = rule.validate(value)
        self._validated[name] = value, validated
        return validated


def _check(rule: FieldRule, value: Any, earlier: Any) -> None:
    if value is EMPTY:
        rule.default()
    elif rule.is_itemwise and (kept := common_prefix(value, earlier)):
        rule.validate(value[kept:] if type(value) is list else dict(islice(value.items(), kept, None)))
    else:
        rule.validate(value)
