"""Scenes as calibrated light, and the stimuli drawn from them."""
