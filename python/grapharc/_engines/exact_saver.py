"""Our own saver stores values exactly, so strict state mostly needs no stored form in it."""

from functools import partial
from typing import Any

from grapharc._errors import UnstorableValueError
from grapharc._state.stored_form import Keeps
from grapharc.checkpoint import Saver


def kept_by(saver: Any) -> Keeps:
    return partial(_can_store, saver.serde) if isinstance(saver, Saver) else None


def _can_store(serde: Any, value: Any) -> bool:
    """It refuses a local class, or a client in a private attribute. The stored form has neither."""
    try:
        serde.dumps_typed(value)
    except UnstorableValueError:
        return False
    return True
