"""What a policy can say. The toolkit has the rules for tools."""

from typing import TYPE_CHECKING

from grapharc._decision import Decision
from grapharc._lazy import toolkit_names

__all__ = ["Decision"]

if not TYPE_CHECKING:
    __getattr__ = toolkit_names(__name__)
