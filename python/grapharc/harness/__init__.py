"""The one name of 0.1.7's agent harness that planner policies need."""

from grapharc.harness.permissions import Decision

__all__ = ["Decision"]
