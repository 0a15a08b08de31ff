"""See `pools`."""
