"""The mark of a secret field, and what is shown in place of its value."""

from typing import Final

# As pydantic prints a `SecretStr`.
MASK: Final = "**********"


class _Redacted:
    """The type of `Redacted`."""

    # Not a class, since LangGraph would take anything callable for a reducer.
    __slots__ = ()

    def __repr__(self) -> str:
        return "Redacted"

    def __reduce__(self) -> str:
        return "Redacted"


Redacted: Final = _Redacted()
"""Marks a field as secret, as in `token: Annotated[str, Redacted]`.

Its value stays out of traces, reports, spans and the runtime's errors, as that of a `SecretStr` or a
`SecretBytes` does. The mark may stand before or after a reducer, and on a field of a nested model, dataclass
or `TypedDict`.

- Nodes, results, streams, callbacks and checkpoints have the real value, and `grapharc threads show` prints
  it.
- A node's own exception is raised as it is. On the trace, any secret of the state is masked in its text.
- In a question or an answer, a key with the name of a secret field is masked, at any depth.
- A secret that a node copies into an unmarked field, or under another name into a question, is not
  recognised there. Nor is a bare answer, unless it is a `SecretStr`.
"""
