"""What becomes of the changes that a state class's own code makes to the copies that it is given.

An assignment is its output, and is stored. An edit in place is stored only within what the step wrote.
"""

from typing import Any

from grapharc._state.instances import same
from grapharc._state.isolation import detach


class FieldCopies:
    """For one validation of the whole state."""

    def __init__(self, *, may_be_edited: bool) -> None:
        self._may_be_edited = may_be_edited
        # What each field's validation has handed on to the class, and what that was at the time.
        self._lent: dict[str, Any] = {}
        self._as_lent: dict[str, Any] = {}
        self._kept: dict[str, Any] = {}
        # For a reduced list, by the id of each earlier item's copy: that copy, kept alive, and the item.
        self._kept_items: dict[str, dict[int, tuple[Any, Any]]] = {}

    def keep(self, name: str, value: Any) -> None:
        """`value` is stored unless the field is assigned."""
        self._kept[name] = value

    def keep_items(self, name: str, stored: Any, copied: Any) -> None:
        if type(stored) is list:
            self._kept_items[name] = {id(one): (one, item) for one, item in zip(copied, stored, strict=True)}

    def lend(self, name: str, value: Any) -> Any:
        self._lent[name] = value
        if name not in self._kept:
            self._as_lent[name] = detach(value) if self._may_be_edited else value
        return value

    def replace(self, name: str, value: Any) -> Any:
        self._kept.pop(name, None)
        return self.lend(name, value)

    def __contains__(self, name: str) -> bool:
        return name in self._lent

    def is_lent(self, name: str, value: Any) -> bool:
        return name in self._lent and same(value, self._lent[name])

    def returned(self, fields: dict[str, Any], *, keeps_edits: bool) -> tuple[dict[str, Any], list[str]]:
        """The values to store for an instance's `fields`, and which were changed after their validation."""
        values, changed = {}, []
        for name, value in fields.items():
            if not self.is_lent(name, value):
                # A default or an assignment may be an object that someone else holds.
                values[name] = detach(value)
                if name in self._lent:
                    changed.append(name)
            elif name in self._kept:
                values[name] = self._kept[name]
            elif not keeps_edits:
                values[name] = self._as_lent[name]
            else:
                values[name] = self._with_kept_items(name, value)
                if not same(value, self._as_lent[name]):
                    changed.append(name)
        return values, changed

    def _with_kept_items(self, name: str, value: Any) -> Any:
        if type(value) is not list or not (kept := self._kept_items.get(name)):
            return value
        return [kept[id(item)][1] if id(item) in kept else item for item in value]
