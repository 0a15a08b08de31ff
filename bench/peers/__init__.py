"""The same work on other graph libraries. Neither of them isolates state."""
