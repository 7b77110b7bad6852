"""Binds equations to sizes and numbers, and runs them on a backend."""
