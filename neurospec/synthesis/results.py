"""What every synthesis gives: images for a display, and a record of what made them."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import OverwriteError
from neurospec.files import check_output, make_folder, replacing
from neurospec.model import Model
from neurospec.provenance import with_files
from neurospec.simulation.simulator import versions
from neurospec.synthesis.pictures import Picture, light_of, png_of

RECORD, REFERENCE = "record.json", "reference"


@dataclass(frozen=True, eq=False, repr=False)
class Synthesis(ABC):
    """What the results of `eigendistortions`, `metamer` and `mad` have in common.

    Attributes:
        model: the model for which the images were made.
        nodes: the nodes whose responses were compared.
        picture: the reference image, with where it came from and the fraction of its pixels that were clipped.
        options: the options with which the images were made.
        resumed_at: the number of steps that an earlier, interrupted run had already done.
    """

    model: Model
    nodes: list[str]
    picture: Picture
    options: dict[str, Any]
    resumed_at: int

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} of {', '.join(self.nodes)}: {'converged' if self.converged else 'not converged'}>"
        )

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether every search reached its goal."""

    @property
    @abstractmethod
    def codes(self) -> dict[str, np.ndarray]:
        """Each image by name as it is saved, in sRGB values from 0 to 1, with the shape (channel, row, column)."""

    @property
    @abstractmethod
    def findings(self) -> dict[str, Any]:
        """The numerical results, in a form that can be written as JSON."""

    @property
    def images(self) -> dict[str, np.ndarray]:
        """Each image by name, the reference first, as the linear light that a display gives for its file."""
        return {name: self.picture.shaped(light_of(codes)) for name, codes in self.codes.items()}

    @property
    def models(self) -> list[Model]:
        """The model, followed by its rival if that is another model."""
        return [self.model]

    @property
    def summary(self) -> dict[str, Any]:
        """The `findings`, together with the model's name, the nodes, the image's shape and the options."""
        what = {"synthesis": type(self).__name__.lower(), "model": self.model.name, "nodes": self.nodes}
        image = {"shape": list(self.picture.light.shape), "clipped": self.picture.clipped}
        return what | image | {"options": self.options, "converged": self.converged} | self.findings

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write each image as a 16-bit sRGB PNG, with a record of how it was made in record.json.

        Args:
            folder: the folder, which is made if it does not exist. An earlier synthesis there is replaced only if this
                one overwrites all of its images.

        Returns:
            The paths of the images, and then that of the record.
        """
        files = [*self.picture.files, *(file for model in self.models for file in model.spec.files)]
        sources = {"image": self.picture.provenance, "specs": [model.to_toml() for model in self.models]}
        paths = output_paths(folder, self.codes)
        record = self.summary | with_files(sources, files)
        record |= {"images": [path.name for path in paths[:-1]], "versions": versions()}
        contents = [*map(png_of, self.codes.values()), json.dumps(record, indent=2).encode()]
        for path in paths:
            check_output(path, files)
        for path, content in zip(paths, contents, strict=True):
            with replacing(path) as scratch:
                scratch.write_bytes(content)
        return paths


def output_paths(folder: str | os.PathLike[str], images: Iterable[str]) -> list[Path]:
    """Those of the images, then the record's. A synthesis may replace an earlier one, but only the whole of it."""
    made = make_folder(folder)
    paths = [made / f"{name}.png" for name in images]
    left = [path.name for path in _recorded_images(made) if path.exists() and path not in paths]
    if left:
        raise OverwriteError(
            f"{folder} holds {', '.join(left)} from another synthesis, whose reference and record this one would "
            "replace. Choose another folder."
        )
    return [*paths, made / RECORD]


def _recorded_images(folder: Path) -> list[Path]:
    with suppress(OSError, ValueError, LookupError, TypeError):  # there is no record, or it is not of a synthesis
        return [folder / name for name in json.loads((folder / RECORD).read_bytes())["images"]]
    return []
