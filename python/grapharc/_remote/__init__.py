"""Node bodies that run on a `concurrent.futures.Executor`, while the contract stays with the run."""
