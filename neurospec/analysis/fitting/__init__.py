"""Fitting named parameters by gradient."""

from neurospec.analysis.fitting.data import Change
from neurospec.analysis.fitting.objectives import Efficiency, Match, Opinions
from neurospec.analysis.fitting.procedure import Fit, fit
from neurospec.analysis.fitting.transmission import Transmission

__all__ = ["Change", "Efficiency", "Fit", "Match", "Opinions", "Transmission", "fit"]
