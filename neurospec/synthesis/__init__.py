"""Images that show what a model sees: eigendistortions, metamers and maximum differentiation."""

from neurospec.synthesis.competition import Mad, mad
from neurospec.synthesis.distortions import Eigendistortions, eigendistortions
from neurospec.synthesis.metamers import Metamer, metamer
from neurospec.synthesis.results import Synthesis

__all__ = ["Eigendistortions", "Mad", "Metamer", "Synthesis", "eigendistortions", "mad", "metamer"]
