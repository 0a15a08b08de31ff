"""A model proposes a graph, a deterministic gate admits or refuses it, and only an admitted graph runs."""
