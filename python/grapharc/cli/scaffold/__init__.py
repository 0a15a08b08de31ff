"""The files that `grapharc init` copies."""
