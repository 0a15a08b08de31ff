"""What a policy can say. It is kept out of `harness`, which the toolkit replaces."""

from enum import StrEnum

from grapharc._names import public_module


@public_module("grapharc.harness.permissions")
class Decision(StrEnum):
    """In the order in which rules are tried: a denial outranks a question, and that a permission."""

    DENY = "deny"
    ASK = "ask"
    ALLOW = "allow"
