"""Calibrated light from the field's file formats, sampled into stimuli; synthetic patterns; tables of samples."""

from neurospec.stimuli.apertures import annulus, centre_surround, disc
from neurospec.stimuli.binning import Cells, cells, luminance_and_contrast
from neurospec.stimuli.colorimetry import cone_fundamentals
from neurospec.stimuli.movies import Movie
from neurospec.stimuli.named import PATTERNS, synthetic
from neurospec.stimuli.opening import open_stimuli
from neurospec.stimuli.options import ReadOptions, Region
from neurospec.stimuli.patches import Tiles, pixel_triples, random_patches, tiles, whole_images
from neurospec.stimuli.patterns import dead_leaves, gabor, grating, pink_noise, plaid, white_noise
from neurospec.stimuli.scene import Scene
from neurospec.stimuli.sets import Origin, Stimuli
from neurospec.stimuli.sources import find_scenes, read_scene, scenes_from_array
from neurospec.tables.samples import read_table
from neurospec.tables.scores import ScoreList, read_scores

__all__ = [
    "PATTERNS",
    "Cells",
    "Movie",
    "Origin",
    "ReadOptions",
    "Region",
    "Scene",
    "ScoreList",
    "Stimuli",
    "Tiles",
    "annulus",
    "cells",
    "centre_surround",
    "cone_fundamentals",
    "dead_leaves",
    "disc",
    "find_scenes",
    "gabor",
    "grating",
    "luminance_and_contrast",
    "open_stimuli",
    "pink_noise",
    "pixel_triples",
    "plaid",
    "random_patches",
    "read_scene",
    "read_scores",
    "read_table",
    "scenes_from_array",
    "synthetic",
    "tiles",
    "white_noise",
    "whole_images",
]
