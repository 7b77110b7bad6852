"""Learning a sparse code's dictionary, and measuring what was learned."""

from neurospec.learning.coder import Coder, find_coder
from neurospec.learning.gabor import Gabors, fit_gabors, spread
from neurospec.learning.statistics import (
    Histogram,
    TradeOff,
    coefficient_histograms,
    principal_components,
    receptive_fields,
    trade_off,
)
from neurospec.learning.storage import read_provenance
from neurospec.learning.training import Learned, learn

__all__ = [
    "Coder",
    "Gabors",
    "Histogram",
    "Learned",
    "TradeOff",
    "coefficient_histograms",
    "find_coder",
    "fit_gabors",
    "learn",
    "principal_components",
    "read_provenance",
    "receptive_fields",
    "spread",
    "trade_off",
]
