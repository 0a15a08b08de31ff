"""The `grapharc` command."""
