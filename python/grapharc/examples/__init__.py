"""Complete graphs that ship with the package."""
