"""Complete graphs that ship with the package."""

from typing import TYPE_CHECKING

from grapharc._lazy import toolkit_names

if not TYPE_CHECKING:
    __getattr__ = toolkit_names(__name__)
