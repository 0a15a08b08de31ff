"""The object graphs with which the copier is stressed, and how copies of them are compared."""
