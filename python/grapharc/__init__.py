"""Agent graphs with typed state, declared writes, budgets and an audit trail."""
