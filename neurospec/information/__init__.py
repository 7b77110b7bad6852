"""Information measures of any table of samples."""

from neurospec.information.change import DeltaT, delta_t
from neurospec.information.estimate import Estimate
from neurospec.information.marginal import dequantise, entropy, marginal_entropies
from neurospec.information.mutual import mutual_information, mutual_information_map
from neurospec.information.rbig.total import total_correlation
from neurospec.uncertainty import Bound

__all__ = [
    "Bound",
    "DeltaT",
    "Estimate",
    "delta_t",
    "dequantise",
    "entropy",
    "marginal_entropies",
    "mutual_information",
    "mutual_information_map",
    "total_correlation",
]
