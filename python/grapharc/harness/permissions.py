"""What a policy can say."""

from enum import StrEnum


class Decision(StrEnum):
    """In the order in which rules are tried: a denial outranks a question, and that a permission."""

    DENY = "deny"
    ASK = "ask"
    ALLOW = "allow"
