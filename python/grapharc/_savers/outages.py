"""Recognises a checkpointer whose database has gone away, and says so on the driver's own exception."""

from collections.abc import Iterator
from contextlib import contextmanager

from grapharc._errors import StoreUnavailableError, quote

# Every DB-API driver has classes of these names, and they share no base class.
_DB_API_OUTAGES = frozenset({"OperationalError", "InterfaceError"})


def is_outage(error: BaseException) -> bool:
    """Whether the storage is at fault, and not the value that it was given."""
    return isinstance(error, ConnectionError | TimeoutError | StoreUnavailableError) or any(
        kind.__name__ in _DB_API_OUTAGES for kind in type(error).__mro__
    )


def describe(outage: BaseException, thread_id: str | None) -> str:
    cause = str(outage).partition("\n")[0]
    return f"the checkpointer failed on thread {quote(thread_id)} ({type(outage).__name__}: {cause})"


def advice(outage: BaseException, thread_id: str | None, *, can_resume: bool) -> str:
    step = "resume the thread with None as the input" if can_resume else "repeat the call"
    return (
        f"GraphARC: {describe(outage, thread_id)}. Once its database is back, {step}. "
        "A checkpointer on a single connection may need a new one first."
    )


@contextmanager
def explaining_outage(thread_id: str | None) -> Iterator[None]:
    """Around a read that comes before anything is run or stored."""
    try:
        yield
    except Exception as error:
        if is_outage(error):
            error.add_note(advice(error, thread_id, can_resume=False))
        raise
