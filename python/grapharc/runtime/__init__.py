"""Building and running graphs."""
