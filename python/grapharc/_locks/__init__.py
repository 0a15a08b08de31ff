"""One writer per thread: a queue within the process, and a lease where the saver has them."""
