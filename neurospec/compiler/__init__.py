"""Binds a node's equations to sizes and numbers, and lowers them to tapes."""
