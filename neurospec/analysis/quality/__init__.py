"""Perceptual distance between images, and its agreement with opinion."""

from neurospec.analysis.quality.distance import ImageComparison, Observer, Ratings, compare_images, measure_pairs

__all__ = ["ImageComparison", "Observer", "Ratings", "compare_images", "measure_pairs"]
