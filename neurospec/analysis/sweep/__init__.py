"""Any measures over a grid of parameters or specs."""

from neurospec.analysis.sweep.result import open_sweep, save_sweep
from neurospec.analysis.sweep.running import sweep

__all__ = ["open_sweep", "save_sweep", "sweep"]
