"""The one name of 0.1.7's agent harness that planner policies need. The toolkit has the rest."""

from typing import TYPE_CHECKING

from grapharc._lazy import toolkit_names
from grapharc.harness.permissions import Decision

__all__ = ["Decision"]

if not TYPE_CHECKING:
    __getattr__ = toolkit_names(__name__)
