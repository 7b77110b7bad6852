"""Fitting named parameters by gradient."""

from neurospec.analysis.fitting.data import Change
from neurospec.analysis.fitting.objectives import Efficiency, Match, Opinions
from neurospec.analysis.fitting.procedure import Fit, fit

__all__ = ["Change", "Efficiency", "Fit", "Match", "Opinions", "fit"]
