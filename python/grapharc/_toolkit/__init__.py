"""The toolkit: the user's own copy of 0.1.7, whose gateway, agents and the rest run on this runtime."""
