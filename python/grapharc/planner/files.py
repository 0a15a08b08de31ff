"""Writing a file that another process may be reading."""

import os
from pathlib import Path


def write_whole(path: Path, json_text: str) -> None:
    """Replace the file in one step, so that neither a reader nor an interrupt meets half of it."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        # The escape of a lone surrogate is also its JSON form.
        draft.write_text(json_text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
