"""Total correlation along a model's layers and in time."""

from neurospec.analysis.redundancy.layers import Redundancy, along_layers, in_time, less, since_start, usual_window

__all__ = ["Redundancy", "along_layers", "in_time", "less", "since_start", "usual_window"]
