"""What a deadline needs under gevent, where threads are greenlets. This never imports gevent itself."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import FrameType
from typing import Any


def unpatched(module: str, name: str) -> Any:
    """`module.name` as it was before any monkey-patching."""
    monkey = sys.modules.get("gevent.monkey")
    return getattr(import_module(module), name) if monkey is None else monkey.get_original(module, name)


def are_threads_patched() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("threading"))


def current_greenlet() -> Any:
    """The running greenlet if gevent may switch away from it, and otherwise None."""
    if (gevent := sys.modules.get("gevent")) is None or not hasattr(gevent, "Greenlet"):
        return None
    greenlet, monkey = gevent.getcurrent(), sys.modules.get("gevent.monkey")
    is_scheduled = isinstance(greenlet, gevent.Greenlet) or (monkey and monkey.is_anything_patched())
    return greenlet if is_scheduled else None


def start_hub_timer(callback: Callable[[], None], after: float, repeat: float) -> Any:
    """The hub calls `callback`, so every other greenlet is suspended then. End it with `close()`."""
    # libuv refuses to time less than a millisecond.
    timer = sys.modules["gevent"].get_hub().loop.timer(max(after, 0.001), repeat)
    timer.start(callback, update=True)
    return timer


def waiting_frame(greenlet: Any) -> FrameType | None:
    """The frame in which a suspended greenlet called gevent, whose waits expect exceptions."""
    frame: FrameType | None = greenlet.gr_frame
    while frame is not None and str(frame.f_globals.get("__name__")).startswith("gevent."):
        frame = frame.f_back
    return frame
