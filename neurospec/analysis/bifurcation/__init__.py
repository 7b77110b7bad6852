"""Fixed points, stable or not, and how they change with a parameter."""

from neurospec.analysis.bifurcation.cycles import Cycles
from neurospec.analysis.bifurcation.diagram import Branch, Diagram, continuation
from neurospec.analysis.bifurcation.points import FixedPoints, fixed_points

__all__ = ["Branch", "Cycles", "Diagram", "FixedPoints", "continuation", "fixed_points"]
