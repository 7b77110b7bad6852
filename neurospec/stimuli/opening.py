"""From what a user names on the command line to stimuli."""

import os
from itertools import groupby

from neurospec.errors import InputError, suggestion
from neurospec.stimuli.footage import Footage, Recording, names_video, recordings
from neurospec.stimuli.movies import DEFAULT_CLIPS, JoinedMovies, Movie, checked_frame_rate
from neurospec.stimuli.named import DEFAULT_COUNT, PATTERNS, pattern_name, synthetic
from neurospec.stimuli.options import ReadOptions, choice
from neurospec.stimuli.patches import Patches, random_patches, tiles, whole_images
from neurospec.stimuli.scene import Scene
from neurospec.stimuli.sets import Joined, Shape, Stimuli, patch_count, patch_shape
from neurospec.stimuli.sources import Source, Sources, as_list, find_scenes

SAMPLINGS = ("random", "tiles", "whole")


def open_stimuli(
    inputs: Sources | None = (),
    shape: Shape = (40, 40),
    count: int | None = None,
    seed: int = 0,
    samples_per_degree: float = 64,
    sampling: str = "random",
    options: ReadOptions | None = None,
    dequantise: bool = False,
    frame_rate: float | None = None,
) -> Stimuli:
    """Make stimuli from files, folders and the names of synthetic patterns.

    `model.stimuli` calls this with the model's own shape and resolution.

    Args:
        inputs: A file, a folder, a `Scene` or a pattern such as `"grating:contrast=0.1"`, or a list of them. By
            default, the photographs that come with scikit-image.
        shape: The rows and columns of each patch, or one number for a square.
        count: The total number of random patches. It is divided evenly among the inputs, where still images that are
            listed together count as one input. By default, such images give 256 patches, or one sample each if they
            have exactly this shape. A random pattern gives 256 samples, a fixed pattern gives one, and a movie from
            files gives 8.
        seed: The seed of the patches' places, of random patterns and of any dequantising noise.
        samples_per_degree: The pixels in a degree of visual angle, at which patterns are drawn.
        sampling: `"random"` for patches at random places, `"tiles"` for a grid that covers each scene, or `"whole"` for
            whole images. The last two take no `count`.
        options: How to read the files. By default, each is read as its format implies.
        dequantise: Whether to remove the ties between quantised pixels, by spreading each over its quantisation step.
        frame_rate: Frames a second. With it, a stack or a folder of images is played as a movie. It also replaces a
            video's own times.

    Returns:
        The stimuli. They are a `Movie` if the inputs are videos or moving patterns, or if you give `frame_rate`.

    Example:
        >>> from neurospec.stimuli import open_stimuli
        >>> open_stimuli(["grating:contrast=0.1", "grating:contrast=0.2"]).array().shape
        (2, 40, 40)
        >>> len(open_stimuli())
        256
    """
    sampling = choice("sampling", sampling, SAMPLINGS)
    frame_rate = None if frame_rate is None else checked_frame_rate(frame_rate)
    if frame_rate is not None and not as_list(inputs):
        raise InputError("A frame rate needs frames: name a folder, a stack, a video or a pattern.")
    groups: list[str | list[Scene] | Recording] = []
    for named, run in groupby(as_list(inputs), _is_pattern):
        items = list(run)
        if named:
            groups += map(str, items)
        elif frame_rate is not None or any(map(names_video, items)):
            groups += recordings(items, options, frame_rate)
        else:
            groups.append(find_scenes(items, options))
    groups = groups or [find_scenes((), options)]
    if count is not None and patch_count(count) < len(groups):
        raise InputError(f"{count} patches are too few for {len(groups)} different inputs.")

    parts: list[Stimuli] = []
    for number, group in enumerate(groups):
        share = None if count is None else count // len(groups) + (number < count % len(groups))
        if isinstance(group, str):
            # Two noises in one set must not be the same noise.
            parts.append(synthetic(group, shape, share, seed + number, samples_per_degree, frame_rate))
        elif isinstance(group, Recording):
            if dequantise:
                raise InputError(f"{group.name} is a movie, and only still images can be dequantised.")
            first = _sampled([group.described[0]], shape, share, seed + number, sampling, False, DEFAULT_CLIPS)
            parts.append(Footage(group, first))
        else:
            parts.append(_sampled(group, shape, share, seed + number, sampling, dequantise, DEFAULT_COUNT))
    return parts[0] if len(parts) == 1 else joined(parts)


def joined(parts: list[Stimuli]) -> Stimuli:
    movies = [part for part in parts if isinstance(part, Movie)]
    if not movies:
        return Joined(parts)
    if len(movies) < len(parts):
        raise InputError(
            f"{movies[0].scene_names[0]} is a movie, and other inputs are still. Run them apart. A pattern with "
            "flicker=0 is a movie that stands still."
        )
    return JoinedMovies(movies)


def _sampled(
    scenes: list[Scene], shape: Shape, count: int | None, seed: int, how: str, dequantise: bool, usual_count: int
) -> Patches:
    if how != "random" and count is not None:
        raise InputError(f"A number of patches goes with random sampling. Sampling by {how!r} takes them all.")
    if how == "tiles":
        return tiles(scenes, shape, seed, dequantise)
    if how == "whole" or (count is None and {scene.shape for scene in scenes} == {patch_shape(shape)}):
        return whole_images(scenes, seed, dequantise)
    return random_patches(scenes, count or usual_count, shape, seed, dequantise)


def _is_pattern(item: Source) -> bool:
    """A file of the same name comes first."""
    if not isinstance(item, str) or os.path.exists(item):
        return False
    name = pattern_name(item)
    if name not in PATTERNS and name.isidentifier() and len(name) > 1:  # one letter is a Windows drive
        raise InputError(f"{item!r} is not a file, a folder or a synthetic stimulus.{suggestion(name, PATTERNS)}")
    return name in PATTERNS
