"""The exceptions of building and running a plan.

MaterializationError
└── NotAdmitted
UnadmittedTransition
"""


class MaterializationError(Exception):
    """A proposal cannot be built into a graph."""


class NotAdmitted(MaterializationError):
    """The verdict does not admit this very proposal."""


class UnadmittedTransition(Exception):
    """A running node tried to go somewhere that its plan has no edge to."""
