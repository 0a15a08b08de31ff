"""What holds around every node and router, on either engine: isolation, checks, budgets, the trace."""
