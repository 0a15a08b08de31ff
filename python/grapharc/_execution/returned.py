"""Under LangGraph's rules, callbacks and routers see what a function returned, and not only its effect."""

from collections.abc import Iterable
from typing import Any


class Returned(dict[str, Any]):
    """An update, with the value that it was read from if that is anything but an equal dict."""

    __slots__ = ("raised", "value")

    def __init__(self, writes: Iterable[tuple[str, Any]], value: Any) -> None:
        super().__init__(writes)
        self.value = value
        # What carried it, if a child graph has sent it up. Callbacks are told of that.
        self.raised: BaseException | None = None


def returned_value(update: dict[str, Any] | None) -> Any:
    return update.value if type(update) is Returned else update
