"""What the author of a backend needs to know of a dynamical system, and to report on it."""

from neurospec.solvers.dynamics import Dynamics
from neurospec.solvers.solution import Route, Solution, Status

__all__ = ["Dynamics", "Route", "Solution", "Status"]
