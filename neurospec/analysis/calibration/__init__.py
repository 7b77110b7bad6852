"""Setting a spec's data-derived parameters from stimuli."""

from neurospec.analysis.calibration.procedure import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
