"""The mark of a secret field, and what is shown in place of its value."""

from typing import Final

# As pydantic prints a `SecretStr`.
MASK: Final = "**********"


class _Redacted:
    """Marks a field as secret, as in `token: Annotated[str, Redacted]`.

    Its value stays out of traces, reports, spans and the runtime's errors. Nodes, results and
    checkpoints have the real one. The mark may stand before or after a reducer.
    """

    # Not a class, since LangGraph would take anything callable for a reducer.
    __slots__ = ()

    def __repr__(self) -> str:
        return "Redacted"

    def __reduce__(self) -> str:
        return "Redacted"


Redacted: Final = _Redacted()
