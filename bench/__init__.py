"""Benchmarks: each contender runs in a process of its own, and they take turns."""
