"""Graphs and agents that run inside a node."""
