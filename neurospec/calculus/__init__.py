"""Numeric Jacobians, log-determinants, inverses and stability."""
