"""The program's own signal handlers. One that raises stops a run, as Ctrl-C does."""

import signal
from collections.abc import Callable, Iterable
from functools import partial
from traceback import walk_tb
from types import FrameType
from typing import Any

Handler = Callable[[int, FrameType | None], Any]


def _available(*names: str) -> tuple[int, ...]:
    return tuple(getattr(signal, name) for name in names if hasattr(signal, name))


STOP_SIGNALS = _available(
    "SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGBREAK"
)
# A node may time its own work with these, so what they raise inside it is its own failure.
TIMER_SIGNALS = _available("SIGALRM")


def python_handlers(numbers: Iterable[int]) -> dict[int, Handler]:
    return {number: handler for number in numbers if callable(handler := signal.getsignal(number))}


def is_from_signal_handler(error: BaseException) -> bool:
    """Whether `error` only landed in the code that it comes out of. Asking late costs a run nothing."""
    handlers = {_code_of(handler) for handler in python_handlers(STOP_SIGNALS).values()}
    return any(frame.f_code in handlers for frame, _ in walk_tb(error.__traceback__))


def _code_of(handler: Any) -> object:
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(handler.__call__, "__code__", None)
