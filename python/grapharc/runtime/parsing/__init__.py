"""Finding the JSON in a model's reply."""

from grapharc.runtime.parsing._extract import extract_json

__all__ = ["extract_json"]
