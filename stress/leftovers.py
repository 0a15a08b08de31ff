"""What a run may leave behind in its process: signal handlers, timers and threads."""

import signal
import threading
import time
from collections.abc import Callable


def signal_state() -> tuple[object, ...]:
    return (
        signal.getsignal(signal.SIGINT),
        signal.getsignal(signal.SIGTERM),
        signal.getsignal(signal.SIGALRM),
        signal.getitimer(signal.ITIMER_REAL),
    )


def lasting(fault: Callable[[], str | None], seconds: float) -> str | None:
    """A fault that outlasts `seconds`. Threads that a run left behind need a moment to finish."""
    give_up = time.monotonic() + seconds
    while (found := fault()) and time.monotonic() < give_up:
        time.sleep(0.02)
    return found


def threads_besides(known: set[threading.Thread]) -> str | None:
    names = [thread.name for thread in threading.enumerate() if thread not in known]
    return f"threads were left behind: {names}" if names else None
