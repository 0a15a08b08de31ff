"""Checkpoints that version 0.2.0 wrote with a pickling serializer name this module."""

from grapharc._remote.pools import WorkerDied

__all__ = ["WorkerDied"]
