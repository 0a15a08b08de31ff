"""Long searches for faults. Each is a command, and the tests run a short form of it."""
