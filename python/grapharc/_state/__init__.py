"""Schemas, reducers, validation and isolation."""
