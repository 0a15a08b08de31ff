"""Most nodes never look at their config, so it is filled in when first read."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableConfig


class LazyConfig(dict[str, Any]):
    __slots__ = ()

    def build(self) -> RunnableConfig:
        raise NotImplementedError


def _filling(name: str) -> Callable[..., Any]:
    def method(self: LazyConfig, *args: Any) -> Any:
        if not dict.__len__(self):
            dict.update(self, self.build())
        return getattr(dict, name)(self, *args)

    return method


# With `__iter__` overridden, `dict(config)` and `{**config}` go through these methods too.
for _name in (
    *("__contains__", "__eq__", "__getitem__", "__iter__", "__len__", "__or__", "__repr__"),
    *("copy", "get", "items", "keys", "values"),
):
    setattr(LazyConfig, _name, _filling(_name))
