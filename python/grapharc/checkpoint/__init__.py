"""A checkpoint saver for SQLite and PostgreSQL that stores each value once, and exactly."""

import os
from collections.abc import Iterable

from langgraph.checkpoint.serde.base import CipherProtocol

from grapharc._errors import (
    StoredClassError,
    StoreError,
    StoreUnavailableError,
    ThreadBusyError,
    UnstorableValueError,
    quote,
)
from grapharc.checkpoint import _targets
from grapharc.checkpoint._saver import Saver
from grapharc.checkpoint._store.sqlite import SqliteDatabase
from grapharc.checkpoint._store.store import Store
from grapharc.checkpoint._threads import ImportReport, ThreadDetails, ThreadInfo
from grapharc.checkpoint._values.classes import Allowed, Classes

__all__ = [
    "ImportReport",
    "Saver",
    "StoreError",
    "StoreUnavailableError",
    "StoredClassError",
    "ThreadBusyError",
    "ThreadDetails",
    "ThreadInfo",
    "UnstorableValueError",
    "open_saver",
]

_LONGEST_SECONDS = 86_400


def open_saver(
    target: str | os.PathLike[str],
    *,
    allow: Allowed | Iterable[Allowed] | None = None,
    cipher: CipherProtocol | None = None,
    timeout: float = 10.0,
    lease_seconds: float = 10.0,
    create: bool = True,
) -> Saver:
    """Open the SQLite file or the `postgresql://` URL `target`, and set up its tables if it has none.

    - `allow` names modules and packages that may be imported to load a stored class.
    - `cipher` encrypts all values and metadata. A store keeps the cipher, or none, that it was made with.
    - `timeout` is how long to wait for a database that is locked or does not answer.
    - `lease_seconds` is how long a thread stays taken after its run's process was killed.
    - With `create=False`, a store that does not exist yet is an error.
    """
    for name, seconds in (("timeout", timeout), ("lease_seconds", lease_seconds)):
        if not (isinstance(seconds, int | float) and 0 < seconds <= _LONGEST_SECONDS):
            raise ValueError(f"{name} must be a number of seconds, up to a day; got {quote(seconds)}")
    if cipher is not None and not (hasattr(cipher, "encrypt") and hasattr(cipher, "decrypt")):
        raise TypeError(
            "cipher must have LangGraph's encrypt() and decrypt(), as the `cipher` of an "
            f"EncryptedSerializer does; got {type(cipher).__name__}"
        )
    classes = Classes(allow or ())
    kind = _targets.postgres().PostgresDatabase if _targets.is_postgres(target) else SqliteDatabase
    if kind is SqliteDatabase and not (create or os.path.exists(target)):
        raise StoreError(f"no such file: {os.fspath(target)}")
    return Saver(Store(kind(os.fspath(target), timeout), classes, cipher, lease_seconds, create=create))
