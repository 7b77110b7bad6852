"""Perceptual distance between images, and its agreement with opinion."""

from neurospec.analysis.quality.distance import Comparison, Observer, Ratings, compare_images, measure_pairs

__all__ = ["Comparison", "Observer", "Ratings", "compare_images", "measure_pairs"]
