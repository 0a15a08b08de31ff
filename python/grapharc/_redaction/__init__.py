"""Which values are secret, and how they are kept out of data and of text."""
