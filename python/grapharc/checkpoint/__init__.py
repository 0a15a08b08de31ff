"""A checkpoint saver for SQLite and PostgreSQL that stores each value once, and exactly.

It is a full `BaseCheckpointSaver`, so plain LangGraph graphs can use it too. It lacks only LangGraph's beta
`TranscriptChannel`. SQLite must be 3.35 or newer, and its file must be on a local disk.

## What can be stored

A value comes back equal and of the same type. Any other write is refused with an `UnstorableValueError` that
gives the path to the value. The run then fails, and its earlier steps stay stored.

- The built-in types and the standard collections can be stored, with integers of any size and text of any
  characters.
- So can dates and times with their `zoneinfo` or fixed zones, decimals, fractions, UUIDs, paths, IP
  addresses, patterns, pydantic's URLs and secrets, plain NumPy arrays, LangChain's messages and documents,
  and LangGraph's own types.
- So can your own pydantic models, generic ones too, dataclasses, named tuples and enums, if they are defined
  at the top of a module. A model keeps its private and extra attributes.
- A generic model is refused if an argument has no name, as any `Annotated` type such as `AnyMessage`.
  Subclass it at the top of a module: `class Chat(Page[AnyMessage]): ...`.
- A subclass of `str`, `dict` or another built-in type is refused, and so are functions and instances of other
  classes.

A value may nest 400 levels deep, a single text or array may have 256 MiB, and an id may have 1,024 bytes. One
checkpoint or write may hold about 67 million values, where a shared part counts each time that it occurs, and
64 bytes of text count as one more. An object that a value holds twice comes back as two equal objects.

Loading uses no pickle, and runs no constructor and no validator. A stored class is looked up only in modules
that are already imported or that `allow` names. A field that a class has gained gets its default, and one
that it has lost is left out with a warning.

## Commits

When a call returns, pauses or raises, its checkpoints are committed and synced. Until then they are committed
in groups, within about 10 ms. On SQLite under `durability="async"`, such a commit survives the death of the
process, but is synced only with the call's last one, or before a question is streamed. `durability="sync"`
syncs every step, and PostgreSQL every commit.

## The format

The format has the version 1, in the table `grapharc_store`. `grapharc_threads` has each thread's status and
lease, `grapharc_records` its checkpoints and pending writes, and `grapharc_blobs` their larger parts.

Values are MessagePack. Any part of 128 bytes or more is a blob of its own, named by a keyed BLAKE3 hash, so
equal parts of one thread are stored once. A long list or dict is cut into a tree of chunks at places that
depend on its entries, so an append, an edit or a removal stores one new path through that tree. No checkpoint
refers to another, so opening a thread reads only its present state. The hashes, and a checksum on each
record, reveal damage. Each saver keeps up to 64 MiB of recent threads' blobs in memory.
"""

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

    `target` may also be `":memory:"`. A cipher is an object with LangGraph's `encrypt` and `decrypt`, such as
    `EncryptedSerializer.from_pycryptodome_aes().cipher`. It does not cover the ids of threads, tasks and
    runs. The saver works under `with` and `async with`.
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
