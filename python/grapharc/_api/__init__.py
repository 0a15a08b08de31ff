"""The entry points: the builder and the compiled graph."""
