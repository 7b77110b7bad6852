"""Nodes side by side on the same stimuli."""

from neurospec.analysis.comparison.mismatch import Mismatch
from neurospec.analysis.comparison.table import Comparison, Row, compare

__all__ = ["Comparison", "Mismatch", "Row", "compare"]
