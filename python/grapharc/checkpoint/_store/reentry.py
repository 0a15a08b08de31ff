"""A signal handler or a finalizer may call the saver on a thread that is in the middle of it."""

from threading import RLock

from grapharc._errors import StoreError


def is_owned(lock: RLock) -> bool:
    """As `threading.Condition` asks it. A flag of our own would be set a moment too late."""
    return bool(lock._is_owned())  # type: ignore[attr-defined]


def reentry_error(name: str) -> StoreError:
    return StoreError(f"the saver on {name} was called from within itself, as by a signal handler")
