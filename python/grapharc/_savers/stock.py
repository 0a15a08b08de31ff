"""What may be assumed of LangGraph's own savers, as long as none of their methods is replaced."""

from collections.abc import Container
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import BaseModel

from grapharc._langgraph.checkpoints import as_msgpack

_METHODS = frozenset({"get_tuple", "put", "put_writes", "aget_tuple", "aput", "aput_writes"})
# With each, whether it encodes every field of every checkpoint, and not only those that changed.
_STOCK = {
    "langgraph.checkpoint.memory.InMemorySaver": False,
    "langgraph.checkpoint.postgres.PostgresSaver": False,
    "langgraph.checkpoint.postgres.aio.AsyncPostgresSaver": False,
    "langgraph.checkpoint.sqlite.SqliteSaver": True,
    "langgraph.checkpoint.sqlite.aio.AsyncSqliteSaver": True,
}


def _is_stock(saver: Any) -> bool:
    kind = type(saver)
    return _name(kind) in _STOCK and _METHODS.isdisjoint(vars(saver)) and not _is_patched(kind)


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _is_patched(kind: type) -> bool:
    """As by a mock, or by a tool that traces calls."""
    methods = [vars(kind)[name] for name in _METHODS & vars(kind).keys()]
    return any(getattr(one, "__globals__", {}).get("__name__") != kind.__module__ for one in methods)


def never_waits(saver: Any) -> bool:
    return type(saver) is InMemorySaver and _METHODS.isdisjoint(vars(saver))


class ItemEncoder:
    """Encodes each model in a stored list once in a run, where a saver would at every step.

    The saver's serializer copies the encoded form through, so the stored bytes are the same.
    """

    def __init__(self, encodes_all: bool) -> None:
        self._encodes_all = encodes_all
        # By field, and then by `id`: each item, which keeps its `id` taken, with its encoded form.
        self._known: dict[str, dict[int, tuple[Any, Any]]] = {}

    @classmethod
    def of(cls, saver: Any) -> "ItemEncoder | None":
        if not _is_stock(saver):
            return None
        encodes_all = _STOCK[_name(type(saver))]
        serde = saver.serde.serde if type(saver.serde) is EncryptedSerializer else saver.serde
        return cls(encodes_all) if type(serde) is JsonPlusSerializer and not serde.pickle_fallback else None

    def encode(self, values: dict[str, Any], changed: Container[str]) -> None:
        """In place. No stored value is ever edited, so an object that was seen before is as it was."""
        for name, items in values.items():
            is_of_models = type(items) is list and items and isinstance(items[0], BaseModel)
            if is_of_models and (self._encodes_all or name in changed):
                known = self._known.get(name, {})
                pairs = [known.get(id(item)) or (item, _encoded(item)) for item in items]
                self._known[name] = {id(pair[0]): pair for pair in pairs}
                values[name] = [pair[1] for pair in pairs]


def _encoded(item: Any) -> Any:
    try:
        return as_msgpack(item) if isinstance(item, BaseModel) else item
    except Exception:
        # The saver meets the same failure, and reports it in its own way.
        return item
