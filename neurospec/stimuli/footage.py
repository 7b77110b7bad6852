"""Movies from files: a video, a stack, or a folder of frames."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.stimuli.formats.video import Video, holding, is_video
from neurospec.stimuli.movies import Movie, regular_edges
from neurospec.stimuli.options import ReadOptions
from neurospec.stimuli.patches import Patches
from neurospec.stimuli.scene import Scene, unread_copies
from neurospec.stimuli.sets import Block
from neurospec.stimuli.sources import Source, find_scenes, scenes_of


class Recording:
    """Whole frames, which all have the white of the first: a white of its own would undo each frame's brightness."""

    def __init__(
        self, name: str, described: Sequence[Scene], scenes: Callable[[], Iterable[Scene]], edges: np.ndarray
    ) -> None:
        """`described` has a scene for each file, and `scenes` gives every frame in turn."""
        self.name, self.described, self._scenes, self.edges = name, described, scenes, edges

    def __iter__(self) -> Iterator[Scene]:
        first = None
        for scene in self._scenes():
            first = first or scene
            yield scene.with_white_of(first)


class Footage(Movie):
    """Patches that stay in their places from frame to frame."""

    first: Patches

    def __init__(self, recording: Recording, first: Patches) -> None:
        super().__init__(first, recording.edges)
        self.recording = recording
        self.files = tuple(file for scene in recording.described for file in scene.stored.files)

    @property
    def scene_names(self) -> list[str]:
        return [self.recording.name]

    @property
    def provenance(self) -> dict[str, Any]:
        return super().provenance | {"files": [scene.stored.name for scene in self.recording.described]}

    def frames(self, quantities: Sequence[str], samples: slice) -> Iterator[Block]:
        _, rows, columns = self.origin
        for scene in self.recording:
            yield {name: self.first.cut(scene, name, rows[samples], columns[samples]) for name in quantities}


def names_video(item: Source) -> bool:
    return not isinstance(item, Scene) and is_video(Path(item).expanduser())


def recordings(items: Sequence[Source], options: ReadOptions | None, frame_rate: float | None) -> list[Recording]:
    """Each video, folder and stack is a movie. Single images are, in the order given, the frames of one."""
    options = options or ReadOptions()
    found, singles = [], []
    for item in items:
        if names_video(item):
            found.append(_of_video(Path(str(item)).expanduser(), options, frame_rate))
            continue
        if frame_rate is None:
            raise InputError(f"{item} is still, and others are movies. Run them apart, or give its frame rate.")
        scenes = find_scenes(item, options)
        if len(scenes) == 1:
            singles += scenes
            continue
        name = scenes[0].stored.name
        if os.path.isdir(os.path.expanduser(str(item))):
            name, scenes = Path(str(item)).expanduser().resolve().name, sorted(scenes, key=_by_number)
        found.append(_of_scenes(name, scenes, frame_rate))
    if singles and frame_rate is not None:
        in_alphabetical_order = singles == sorted(singles, key=lambda scene: scene.stored.name)
        if in_alphabetical_order and singles != sorted(singles, key=_by_number):
            raise InputError("These frames are in alphabetical order, where 10 comes before 2. Name their folder.")
        found.append(_of_scenes(singles[0].stored.name, singles, frame_rate))
    return found


def _by_number(scene: Scene) -> list[Any]:
    """So that frame2 comes before frame10."""
    parts = re.split(r"(\d+)", scene.stored.name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _of_scenes(name: str, scenes: list[Scene], frame_rate: float) -> Recording:
    first = scenes[0]
    if len(scenes) == 1:
        raise InputError(f"{first.name} is one image, so it has no frame rate. If it is a stack, give its layout.")
    for scene in scenes:
        if scene.shape != first.shape or not np.array_equal(
            np.asarray(scene.wavelengths), np.asarray(first.wavelengths)
        ):
            raise InputError(f"The frames {first.name} and {scene.name} differ in size or in their wavelengths.")
    described = [scene for scene in scenes if scene is first or scene.image == 0]
    return Recording(name, described, partial(unread_copies, scenes), regular_edges(len(scenes), frame_rate))


def _of_video(path: Path, options: ReadOptions, frame_rate: float | None) -> Recording:
    if options.transfer == "linear":  # its codes still have a white
        options = options.updated(transfer=1.0)
    video = Video(path, options)
    edges = video.edges if frame_rate is None else regular_edges(video.count, frame_rate)
    if edges is None:
        raise InputError(f"{path} does not say when its frames are shown. Give its frame rate.")
    (first,) = scenes_of(video.first, options)
    return Recording(str(path), [first], partial(_decoded, video, first), edges)


def _decoded(video: Video, first: Scene) -> Iterator[Scene]:
    for codes in video.frames():
        yield Scene(holding(first.stored, codes), 0, first.options)
