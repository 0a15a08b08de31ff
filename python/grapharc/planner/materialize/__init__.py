"""Turns an admitted proposal, and nothing else, into a graph that can run."""

from grapharc.planner.materialize.errors import MaterializationError, NotAdmitted, UnadmittedTransition
from grapharc.planner.materialize.materializer import Materializer, NodeBuild

__all__ = ["MaterializationError", "Materializer", "NodeBuild", "NotAdmitted", "UnadmittedTransition"]
