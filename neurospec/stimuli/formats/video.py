"""Video files, decoded a frame at a time by PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurospec.errors import InputError
from neurospec.files import note_inputs, reading, require_file
from neurospec.stimuli.formats.colour_tags import CODED_CURVES, CODED_PRIMARIES, UNREAD_CURVES
from neurospec.stimuli.formats.stored import Stored
from neurospec.stimuli.options import ReadOptions

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".y4m")
# FFmpeg goes by a file's content, and some other formats are lists of further files or addresses to open.
CONTAINERS = "mov,matroska,avi,mpeg,yuv4mpegpipe"
WHITE = 65535
LONGEST_MISSING_END = 0.5  # seconds, by which a file's stated length may be off

# The code points of ITU-T H.273.
UNSPECIFIED, BT_709, BT_601 = 2, 1, 6
FULL_RANGE = 2
BT_1886 = 2.4  # the gamma of the reference display for television's signals
CURVES = CODED_CURVES | dict.fromkeys((1, 6, 7, 14, 15), BT_1886)
PRIMARIES = CODED_PRIMARIES | {UNSPECIFIED: None, 7: CODED_PRIMARIES[6]}
# Each matrix's name, and the shares of red and blue in its luma.
MATRICES = {
    1: ("BT.709", 0.2126, 0.0722),
    5: ("BT.601", 0.299, 0.114),
    6: ("BT.601", 0.299, 0.114),
    9: ("BT.2020", 0.2627, 0.0593),
}
# EXIF's number for the signs of a display matrix.
ORIENTATIONS = {
    (1, 0, 0, 1): 1, (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8,
}  # fmt: skip


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


class Video:
    """A file's first video stream. Opening it decodes it once, since only that tells each frame's time for sure.

    Attributes:
        first: the first frame.
        edges: when each frame begins and the last one ends, in seconds from the first. None if the file does not say.
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        require_file(path)
        self.path = path.absolute()
        stamps: list[int | None] = []
        with _opened(self.path) as stream, reading(path):
            for frame in _to_the_stated_end(path, stream):
                if not stamps:
                    self._coding = _coding(frame)
                    self.width = round(frame.width * (stream.sample_aspect_ratio or 1))  # so that pixels are square
                    self.first = self._described(path, frame, options)
                if frame.is_corrupt or _coding(frame) != self._coding:
                    fault = "is damaged" if frame.is_corrupt else "differs in size or coding from the first"
                    raise InputError(f"Frame {len(stamps)} of {path} {fault}.")
                stamps.append(frame.pts)
            if not stamps:
                raise InputError(f"{path} holds no frames. It may be truncated.")
            ticks = np.array(stamps, float)
            if stream.container.format.name == "avi":  # which stamps frames in the order of their storage
                ticks.sort()
            self.count, self.edges = len(ticks), _edges(ticks, frame.duration, stream.time_base)

    def frames(self) -> Iterator[np.ndarray]:
        """Each frame's codes as (row, column, colour), from 0 at black to `WHITE`."""
        with _opened(self.path) as stream:
            for frame in stream.container.decode(stream):
                yield _codes(frame, self.width)

    def _described(self, path: Path, frame: Any, options: ReadOptions) -> Stored:
        is_ycbcr = _is_ycbcr(frame)
        curve = CURVES.get(frame.color_trc)
        if frame.color_trc == UNSPECIFIED:
            curve = BT_1886 if is_ycbcr else "srgb"
        if curve is None and options.transfer is None:
            name = UNREAD_CURVES.get(frame.color_trc, frame.color_trc)
            raise InputError(
                f"{path} declares the transfer curve {name}, which cannot be read. Convert it to frames in EXR, or "
                "give the transfer option."
            )
        for is_unread, what in (
            (frame.color_primaries not in PRIMARIES, f"has the primaries numbered {frame.color_primaries}"),
            (is_ycbcr and _matrix(frame) not in MATRICES, f"has the colour matrix numbered {frame.colorspace}"),
            (frame.interlaced_frame, "is interlaced"),
        ):
            if is_unread:
                raise InputError(f"{path} {what}, which cannot be read. Convert it to progressive BT.709.")
        notes = {"range": "full" if _is_full_range(frame) else "limited"}
        if is_ycbcr:
            notes["matrix"] = MATRICES[_matrix(frame)][0]
        shape = (frame.height, self.width, 1 if _is_grey(frame) else 3)
        stored = Stored(
            str(path), "video", shape, np.dtype(np.uint16), list, axes="yxc", transfer=curve or "srgb",
            full_scale=WHITE, orientation=_orientation(path, frame), chromaticities=PRIMARIES[frame.color_primaries],
            notes=notes, files=note_inputs(path),
        )  # fmt: skip
        return holding(stored, _codes(frame, self.width))


def holding(stored: Stored, codes: np.ndarray) -> Stored:
    """A frame that is read as `stored` is."""
    return replace(stored, load=partial(np.asarray, codes))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import av
    except ModuleNotFoundError:
        raise InputError(f"Reading {path.name} needs the package av. Install neurospec's 'video' extra.") from None
    with reading(path):
        container = av.open(str(path), container_options={"format_whitelist": CONTAINERS})
    with container:
        if not container.streams.video:
            raise InputError(f"{path} holds no video.")
        yield container.streams.video[0]


def _to_the_stated_end(path: Path, stream: Any) -> Iterator[Any]:
    """Each frame. A file's stated length is that of its longest stream, which may be its sound."""
    end = 0.0
    for packet in stream.container.demux():
        end = max(end, ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * (packet.time_base or 0))
        if packet.stream is stream:
            yield from packet.decode()
    stated = (stream.container.duration or 0) / 1e6
    if stated > end + LONGEST_MISSING_END:
        raise InputError(f"{path} is truncated: it should last {stated:g} s, and it ends at {float(end):g} s.")


def _edges(ticks: np.ndarray, last_length: int, tick: Fraction) -> np.ndarray | None:
    if not (np.isfinite(ticks).all() and (np.diff(ticks) > 0).all()):
        return None
    last_length = last_length or (ticks[-1] - ticks[-2] if len(ticks) > 1 else 1)
    return (np.append(ticks, ticks[-1] + last_length) - ticks[0]) * tick.numerator / tick.denominator


def _coding(frame: Any) -> tuple[Any, ...]:
    return frame.width, frame.height, frame.format.name, frame.color_trc, frame.color_primaries, frame.colorspace


def _orientation(path: Path, frame: Any) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    signs = tuple(np.sign(np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]]).tolist())
    if signs not in ORIENTATIONS:
        raise InputError(f"{path} is to be shown turned by {frame.rotation}°, which is not a right angle.")
    return ORIENTATIONS[signs]


def _is_grey(frame: Any) -> bool:
    return len(frame.format.components) < 3 and not frame.format.has_palette


def _is_ycbcr(frame: Any) -> bool:
    return not (frame.format.is_rgb or frame.format.has_palette or _is_grey(frame))


def _is_full_range(frame: Any) -> bool:
    return frame.color_range == FULL_RANGE or not (frame.color_range or _is_ycbcr(frame))


def _matrix(frame: Any) -> int:
    """Where a file does not say, players go by the size of the picture."""
    if frame.colorspace != UNSPECIFIED:
        return frame.colorspace
    return BT_709 if frame.width >= 1280 or frame.height > 576 else BT_601


def _codes(frame: Any, width: int) -> np.ndarray:
    """FFmpeg only brings the planes to one size. Its own conversion to 16-bit RGB leaves white 0.4% too dark."""
    bits = max(frame.format.components[0].bits, 8)
    family = "gray" if _is_grey(frame) else "yuv444p" if _is_ycbcr(frame) else "gbrp"
    levels = FULL_RANGE if _is_full_range(frame) else 1
    planar = frame.reformat(
        width, format=family + f"{bits}le" * (bits > 8), src_color_range=levels, dst_color_range=levels, threads=1
    )
    dtype = "<u2" if bits > 8 else "u1"
    planes = np.array([np.frombuffer(p, dtype).reshape(p.height, -1)[:, :width] for p in planar.planes], np.float32)
    step, top = 2 ** (bits - 8), 2**bits - 1
    black, span, chroma_span = (0, top, top) if _is_full_range(frame) else (16 * step, 219 * step, 224 * step)
    if _is_ycbcr(frame):
        _, red_share, blue_share = MATRICES[_matrix(frame)]
        luma = (planes[0] - black) / span
        blue = luma + (planes[1] - 128 * step) * (2 * (1 - blue_share) / chroma_span)
        red = luma + (planes[2] - 128 * step) * (2 * (1 - red_share) / chroma_span)
        green = (luma - red_share * red - blue_share * blue) / (1 - red_share - blue_share)
        signal = np.array([red, green, blue])
    else:
        signal = ((planes if _is_grey(frame) else planes[[2, 0, 1]]) - black) / span
    return np.rint(signal.clip(0, 1) * WHITE).astype(np.uint16).transpose(1, 2, 0)
