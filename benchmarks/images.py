"""Inputs made from photographs. `python benchmarks/images.py COUNT` writes that many pairs and `pairs.csv` here."""

import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from neurospec.stimuli.sources import find_scenes, photographs


def mosaic(images: Sequence[str], rows: int, columns: int) -> np.ndarray:
    """A large image of luminance, tiled from these scenes or the bundled photographs."""
    scenes = find_scenes(images)
    tall, wide = (max(sides) for sides in zip(*(scene.shape for scene in scenes), strict=True))
    down, across = -(-rows // tall), -(-columns // wide)
    mirrored = (np.pad(scene.luminance, ((0, tall), (0, wide)), "symmetric") for scene in cycle(scenes))
    tiles = [[next(mirrored)[:tall, :wide] for _ in range(across)] for _ in range(down)]
    return np.block(tiles)[:rows, :columns].copy()


def write_pairs(count: int) -> None:
    """Blurred copies of the photographs. The radius of the blur stands in for a score, since only the time counts."""
    lines = ["reference,distorted,dmos"]
    for index, path in enumerate(islice(cycle(photographs()), count)):
        radius = 0.5 + index / 20
        with Image.open(path) as image:
            image.filter(ImageFilter.GaussianBlur(radius)).save(f"{index}.png")
        lines.append(f"{path},{index}.png,{radius}")
    Path("pairs.csv").write_text("\n".join(lines))


if __name__ == "__main__":
    write_pairs(int(sys.argv[1]))
