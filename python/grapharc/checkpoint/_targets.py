"""What a path or a URL stands for."""

import os
import re
from types import ModuleType

from grapharc._errors import StoreError

Target = str | os.PathLike[str]

_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)


def is_postgres(target: Target) -> bool:
    """Otherwise it is the path of a SQLite file."""
    text = os.fspath(target)
    scheme = _SCHEME.match(text)
    if not text or (scheme and scheme[1] not in ("postgresql", "postgres")):
        given = f"a URL that starts with {scheme[0]}" if scheme else "an empty string"
        raise ValueError(f"a store is the path of a file or a postgresql:// URL, and not {given}")
    return scheme is not None


def postgres() -> ModuleType:
    try:
        from grapharc.checkpoint._store import postgres
    except ImportError as error:
        raise StoreError(
            "PostgreSQL needs the extra `postgres`, as in: pip install '.[postgres]' in a checkout"
        ) from error
    return postgres
