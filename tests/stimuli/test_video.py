"""Video files: their frames' times, their range, their matrix and their curve."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from neurospec.errors import InputError
from neurospec.stimuli import ReadOptions, find_scenes, open_stimuli

av = pytest.importorskip("av", reason="video needs the optional package av")
BIKES = Path(__file__).parents[3] / "shared/data/movies/bikes.mp4"
LUMINANCE = np.array([0.2126, 0.7152, 0.0722])


def written(path, frames, form="yuv444p", codec="ffv1", stamps=None, prepare=None, **tags):
    """Each frame is a list of planes, and each stamp is in ms."""
    height, width = frames[0][0].shape
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25)
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = width, height, form
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        for key, value in tags.items():
            setattr(stream.codec_context, key, value)
        if prepare:
            prepare(stream)
        for planes, stamp in zip(frames, stamps or range(0, 40 * len(frames), 40), strict=True):
            frame = av.VideoFrame(width, height, form)
            for plane, values in zip(frame.planes, planes, strict=True):
                padded = np.zeros((plane.height, plane.line_size // values.itemsize), values.dtype)
                padded[:, : plane.width] = values[: plane.height, : plane.width]
                plane.update(padded)
            frame.pts, frame.time_base = stamp, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def flat(*codes, dtype=np.uint8):
    return [np.full((16, 16), code, dtype) for code in codes]


def light(path, **options):
    return open_stimuli(path, sampling="whole", options=ReadOptions(**options)).array()[0]


@pytest.mark.parametrize(
    ("form", "tags", "codes", "middle"),
    [
        ("yuv420p", {}, (16, 126, 235), (110 / 219) ** 2.4),
        ("yuv444p", {"color_range": 2, "color_trc": 1}, (0, 128, 255), (128 / 255) ** 2.4),
        ("yuv420p", {"color_range": 2, "color_trc": 13}, (0, 128, 255), 0.2158605),
        ("yuv420p10le", {"color_trc": 8}, (64, 283, 940), 0.25),
        ("gray", {}, (0, 128, 255), 0.2158605),
        ("gray16le", {"color_trc": 8}, (0, 13107, 65535), 0.2),
    ],
)
def test_black_grey_and_white(tmp_path, form, tags, codes, middle):
    dtype, neutral = (np.uint16, 512) if form.endswith("le") else (np.uint8, 128)
    frames = [flat(code, *[neutral] * 2 * ("yuv" in form), dtype=dtype) for code in codes]
    found = light(written(tmp_path / "a.mkv", frames, form, **tags))
    assert_allclose(found[:, 8, 8], [0, middle, 1], atol=2e-5)


@pytest.mark.parametrize(("matrix", "name"), [(1, "ITU-R BT.709"), (6, "ITU-R BT.601"), (2, "ITU-R BT.601")])
@pytest.mark.filterwarnings("ignore")
def test_colours_are_those_of_colour_science(tmp_path, matrix, name):
    import colour

    codes = np.array([[120, 100, 160], [90, 170, 110], [180, 110, 100]])
    found = light(written(tmp_path / "a.mkv", [flat(*row) for row in codes], "yuv420p", colorspace=matrix))
    signal = colour.YCbCr_to_RGB(codes, colour.WEIGHTS_YCBCR[name], in_bits=8, in_legal=True, in_int=True)
    assert_allclose(found[:, 8, 8], colour.models.eotf_BT1886(signal) @ LUMINANCE, atol=1e-4)


def test_rgb_keeps_its_order(tmp_path):
    pixels = [np.tile(np.array(bgr0, np.uint8).view("<u4"), (16, 16)) for bgr0 in ([0, 0, 255, 0], [255, 0, 0, 0])]
    found = light(written(tmp_path / "a.mkv", [[plane] for plane in pixels], "bgr0"))
    assert_allclose(found[:, 8, 8], LUMINANCE[[0, 2]], atol=1e-4)


def test_frames_have_the_files_own_times_though_they_are_stored_out_of_order(tmp_path):
    stamps = [500, 540, 560, 700, 710, 750, 790, 900, 940]
    frames = [flat(30 + 20 * number, 128, 128) for number in range(9)]
    path = written(tmp_path / "a.mp4", frames, "yuv420p", "mpeg4", stamps, max_b_frames=2)
    movie = open_stimuli(path, 16)
    assert_allclose(movie.times, (np.array(stamps) - 500) / 1000)
    assert (np.diff(movie.array()[0, :, 8, 8]) > 0).all()
    assert_allclose(open_stimuli(path, 16, frame_rate=100).times, np.arange(9) / 100)


@pytest.mark.parametrize(("degrees", "is_mirrored"), [(90, False), (180, False), (-90, False), (0, True)])
def test_a_video_is_turned_as_a_player_would(tmp_path, degrees, is_mirrored):
    picture = np.random.default_rng(0).integers(0, 256, (16, 32), np.uint8)
    path = written(
        tmp_path / "a.mov", [[picture]] * 2, "gray", "png",
        prepare=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored),
    )  # fmt: skip
    expected = np.fliplr(picture) if is_mirrored else np.rot90(picture, degrees // 90)
    assert_allclose(light(path, transfer="linear")[1], expected / 255, atol=1e-9)


def test_wide_pixels_are_made_square(tmp_path):
    path = written(tmp_path / "a.mp4", [flat(99, 128, 128)] * 2, "yuv420p", "mpeg4", sample_aspect_ratio=Fraction(2))
    assert light(path).shape == (2, 16, 32)


def test_what_cannot_be_read_is_refused(tmp_path):
    with pytest.raises(InputError, match="transfer curve PQ"):
        light(written(tmp_path / "hdr.mkv", [flat(99, 128, 128)], color_trc=16))
    path = written(tmp_path / "a.mkv", [flat(99, 128, 128)] * 100)
    with pytest.raises(InputError, match="needs still images"):
        find_scenes(path)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mkv\n")
    with pytest.raises(InputError, match="Cannot read"):
        light(tmp_path / "list.mp4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        light(path)


@pytest.mark.skipif(not BIKES.exists(), reason="the public clip is not part of the project")
def test_a_real_clip_is_as_ffmpeg_shows_it():
    movie = open_stimuli(BIKES, sampling="whole", options=ReadOptions(transfer="linear"))
    assert_allclose(movie.times, np.arange(250) / 25)
    with av.open(str(BIKES)) as container:
        shown = next(container.decode(video=0)).to_ndarray(format="gbrpf32le") @ LUMINANCE
    found = next(movie.frames(["luminance"], slice(None)))["luminance"][0]
    assert np.abs(found - shown).mean() < 1 / 255
