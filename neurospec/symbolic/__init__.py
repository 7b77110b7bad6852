"""Equations as sympy expressions, and what is derived from them."""
