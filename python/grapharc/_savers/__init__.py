"""Calling any checkpoint saver, through its public methods."""
