"""Fuzzes everything that reads outside text: model replies, traces, plan files and settings."""
