"""A graph as data: nodes, edges and routes."""
