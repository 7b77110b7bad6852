"""Nodes side by side on the same stimuli."""

from neurospec.analysis.comparison.table import Comparison, Row, compare

__all__ = ["Comparison", "Row", "compare"]
