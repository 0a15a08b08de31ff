"""The exceptions of building and running a plan.

MaterializationError
└── NotAdmitted
UnadmittedTransition
"""

from grapharc._errors import GraphARCError
from grapharc._names import public_module


@public_module("grapharc.planner.materialize")
class MaterializationError(GraphARCError):
    """A proposal cannot be built into a graph."""


@public_module("grapharc.planner.materialize")
class NotAdmitted(MaterializationError):
    """The verdict does not admit this very proposal."""


@public_module("grapharc.planner.materialize")
class UnadmittedTransition(GraphARCError):
    """A running node tried to go somewhere that its plan has no edge to."""
