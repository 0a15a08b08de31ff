"""Rows and blobs as they are stored: encoded, checked for damage, and encrypted if there is a cipher."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

from langgraph.checkpoint.serde.base import CipherProtocol

from grapharc._core import BlobMemo, blob_hash, decode_row, encode_row
from grapharc._errors import BudgetExceeded, StoreError, UnstorableValueError, quote
from grapharc._redaction.masking import Masker
from grapharc._redaction.text import scrubbed, texts_of
from grapharc.checkpoint._values.classes import Classes
from grapharc.checkpoint._values.forms import Forms, FormsWithoutClasses

Blobs = dict[bytes, bytes]

KEY_SIZE = 32
_CHECKSUM_SIZE = 6
_MAX_PATH_STEPS = 12


class DamagedRow(StoreError):
    """Whoever knows the thread adds it to the message."""


class Codec:
    def __init__(self, key: bytes, classes: Classes, cipher: CipherProtocol | None) -> None:
        self._key = key
        self._classes = classes
        self._forms = Forms(classes)
        self._cipher = cipher

    def without_classes(self) -> Self:
        twin = copy(self)
        twin._forms = FormsWithoutClasses(self._classes)
        return twin

    def encode(
        self, head: Any, names: Sequence[str], values: list[Any], blobs: Blobs, memo: BlobMemo | None
    ) -> bytes:
        """A row. The large parts of `values` are added to `blobs`, and `names` are for an error."""
        path: list[Any] = []
        try:
            return encode_row(head, values, self._key, self._forms, blobs, memo, path)
        except BudgetExceeded:
            raise
        except Exception as error:
            (masker := Masker()).mask(values)
            place = scrubbed(self._place(head, names, path), texts_of(masker.hidden))
            raise UnstorableValueError(f"cannot store {place}: {error}") from error

    def _place(self, head: Any, names: Sequence[str], path: list[Any]) -> str:
        *steps, first = path or [0]
        try:
            encode_row(head, None, self._key, self._forms, {}, None, [])
            start: str = names[first]
        except Exception:
            start = "metadata"
        shown = (
            f".{step}" if _is_name(step) else f"[{quote(step)}]"
            for step in steps[: -_MAX_PATH_STEPS - 1 : -1]
        )
        return start + "".join(shown) + "…" * (len(steps) > _MAX_PATH_STEPS)

    def decode(self, row: bytes, blobs: Blobs | None, memo: BlobMemo | None = None) -> tuple[Any, Any]:
        """The head and the values. Without `blobs`, only the head is read."""
        try:
            return decode_row(row, self._forms, blobs, memo)
        except (StoreError, BudgetExceeded, Warning):
            raise
        except Exception as error:
            raise DamagedRow(f"a row cannot be decoded ({type(error).__name__}: {error})") from error

    def open_row(self, stored: bytes) -> bytes:
        data = decrypt(self._cipher, stored)
        row = data[:-_CHECKSUM_SIZE]
        if blob_hash(self._key, row)[:_CHECKSUM_SIZE] != data[-_CHECKSUM_SIZE:]:
            raise DamagedRow("a row does not match its checksum")
        return row

    def seal(self, row_or_blob: bytes) -> bytes:
        return encrypt(self._cipher, row_or_blob)

    def open_blob(self, name: bytes, stored: bytes) -> bytes:
        blob = decrypt(self._cipher, stored)
        if blob_hash(self._key, blob) != name:
            raise DamagedRow("a value does not match its hash")
        return blob


class Serializer:
    """LangGraph's protocol for one value, for a saver in memory that stands in for ours."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return "grapharc", self._codec.encode(error_as_text(obj), (), [], {}, None)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return self._codec.decode(data[1], None)[0]


def error_as_text(value: Any) -> Any:
    """A task's failure is kept as its `repr`, as by every other saver."""
    return repr(value) if isinstance(value, BaseException) else value


def encrypt(cipher: CipherProtocol | None, data: bytes) -> bytes:
    if cipher is None:
        return data
    try:
        name, encrypted = cipher.encrypt(data)
    except Exception as error:
        raise StoreError(f"the cipher has failed ({type(error).__name__}: {error})") from error
    return b"%s\0%s" % (name.encode(), encrypted)


def decrypt(cipher: CipherProtocol | None, stored: object) -> bytes:
    # A column of SQLite can hold anything.
    if not isinstance(stored, bytes):
        raise DamagedRow("a row holds no bytes")
    if cipher is None:
        return stored
    name, _, encrypted = stored.partition(b"\0")
    try:
        return bytes(cipher.decrypt(name.decode(), encrypted))
    except Exception as error:
        raise DamagedRow(f"a row cannot be decrypted ({type(error).__name__}: {error})") from error


def _is_name(step: object) -> bool:
    return isinstance(step, str) and step.isidentifier()
