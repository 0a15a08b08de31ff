"""Lets a plan use the few valid names that LangGraph keeps for itself."""

_RESERVED = frozenset({"configurable", "checkpoint_id", "checkpoint_map", "checkpoint_ns"})


def engine_name(name: str) -> str:
    """The name under which a node is scheduled and stored. No proposed name can hold a tilde."""
    return f"{name}~" if name in _RESERVED else name
