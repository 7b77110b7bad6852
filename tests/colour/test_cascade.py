import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurospec
from neurospec.stimuli import scenes_from_array

with np.printoptions(), warnings.catch_warnings(action="ignore"):
    import colour

LATER = ("brightness", "contrast", "masked", "v1", "dn", "wc")
BANDS = np.arange(400, 721, 10)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def chart(bands):
    """The ColorChecker's 24 reflectances, as a 4×6 cube."""
    patches = colour.SDS_COLOURCHECKERS["BabelColor Average"].values()
    return np.array([np.interp(bands, sd.wavelengths, sd.values) for sd in patches]).reshape(4, 6, -1)


def lit_chart(illuminant, bands=BANDS, zoom=1):
    cube = chart(bands).repeat(zoom, axis=0).repeat(zoom, axis=1)
    return scenes_from_array(cube, wavelengths=bands, illuminant=illuminant, white=illuminant)


@pytest.mark.parametrize("illuminant", ["A", "D65"])
@pytest.mark.parametrize("bands", [BANDS, np.arange(390, 731, 5)])
def test_cones_are_those_of_colour_science(colour_model, respond, illuminant, bands):
    shape = colour.SpectralShape(bands[0], bands[-1], bands[1] - bands[0])
    cones, light = colour.MSDS_CMFS["Stockman & Sharpe 2 Degree Cone Fundamentals"], colour.SDS_ILLUMINANTS[illuminant]
    with warnings.catch_warnings(action="ignore"):
        expected = 100 * colour.msds_to_XYZ(chart(bands), cones, light, k=1, method="Integration", shape=shape)
    found = respond(colour_model, lit_chart(illuminant, bands), keep=["spectrum", "cones"])
    assert found["spectrum"].shape == (1, len(bands), 4, 6)
    np.testing.assert_allclose(np.moveaxis(found["cones"][0], 0, -1), expected, rtol=1e-5)


def test_adaptation_removes_most_of_a_change_of_illuminant(colour_model, respond):
    seen = []
    for illuminant in ("A", "D65"):
        (scene,) = lit_chart(illuminant)
        found = respond(colour_model, scene, keep=["cones", "adapted"])
        seen.append((found["cones"] / scene.white_level, found["adapted"]))  # equal exposure is no credit to adaptation
    before, after = (relative_error(*pair) for pair in zip(*seen, strict=True))
    assert after < before / 3


def test_spectra_and_their_cones_give_the_same_response(colour_model, respond):
    (scene,) = lit_chart("A", zoom=8)
    from_cones = colour_model.simulate({"cones": scene.cones, "white": scene.white}, "wc", precision="double")
    from_spectra = respond(colour_model, scene, precision="double")
    assert "spectrum" in from_spectra
    assert relative_error(from_spectra["wc"], from_cones.arrays["wc"]) < 1e-6
    assert from_cones["wc"].channel.values.tolist() == ["A", "T", "D"]


def test_a_dark_pixel_below_zero_is_clipped_on_either_route(colour_model, respond):
    cube = chart(BANDS)
    cube[0, 0] = -0.005
    (scene,) = scenes_from_array(cube, wavelengths=BANDS)
    np.testing.assert_allclose(respond(colour_model, scene, keep="cones")["cones"][0], scene.cones, rtol=1e-5)
    assert not scene.cones[:, 0, 0].any()


def test_the_opponent_layer_is_linear_at_grey_too(colour_model):
    grey = {"cones": np.full((1, 3, 2, 2), 0.5), "white": np.ones(3)}
    assert colour_model.log_det("opponent", grey) == pytest.approx([4 * np.log(0.51)])


def grey_scenes(kind, grey):
    if kind == "grey":
        return scenes_from_array(grey)
    if kind == "rgb":
        return scenes_from_array(grey[..., None] * [1, 1, 1], layout="colour")
    if kind == "tinted":
        return scenes_from_array(grey[..., None] * [1, 0.6, 0.2], layout="colour", white="0:5,0:5")
    if kind == "reflectance":
        return scenes_from_array(grey[..., None] * np.ones(33), wavelengths=BANDS, illuminant="A")
    bands = np.arange(380, 780)
    return scenes_from_array(grey[..., None] * (bands - 300.0) ** 2, wavelengths=bands)


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("kind", ["grey", "rgb", "tinted", "reflectance", "radiance"])
def test_a_grey_scene_is_achromatic(colour_model, grey_model, respond, picture, kind, precision):
    grey = (picture[..., 1] / 255) ** 2.2
    grey[20, 20:23] = 0, 5000, 300  # rounding grows with a highlight
    scenes = grey_scenes(kind, grey)
    found, expected = (respond(model, scenes, precision=precision) for model in (colour_model, grey_model))
    rounding = 20 * np.finfo(found["opponent"].dtype).eps
    assert (abs(found["opponent"][:, 1:]) <= rounding * found["opponent"][:, :1]).all()
    for node in LATER:
        assert not found[node][:, 1:].any()
        assert relative_error(found[node][:, 0], expected[node]) < (3e-4 if precision == "single" else 1e-6)


@pytest.mark.parametrize("channel", range(3))
def test_one_step_of_sixteen_bits_is_not_taken_for_rounding(colour_model, respond, channel):
    codes = np.full((2, 2, 3), 65534, np.uint16)
    codes[0, 0, channel] += 1
    found = respond(colour_model, scenes_from_array(codes, layout="colour", transfer="srgb"), keep="brightness")
    assert found["brightness"][0, 1:, 0, 0].all()


@given(st.integers(0, 2**32))
def test_the_first_layer_follows_its_equations(colour_model, seed):
    rng = np.random.default_rng(seed)
    cones, white = rng.random((2, 3, 4, 5)), rng.uniform(0.5, 2, (2, 3))
    long, medium, short = np.moveaxis(cones / white[..., None, None], 1, 0)
    opponent = [
        0.6 * long + 0.4 * medium,
        1.2 * long - 1.6 * medium + 0.4 * short,
        0.24 * long + 0.105 * medium - 0.345 * short,
    ]
    found = colour_model.simulate({"cones": cones, "white": white}, "brightness", precision="double")["brightness"]
    for name, x, weight, scale in zip("ATD", opponent, (5, 2, 2), (255, 23, 35), strict=True):
        e = abs(x) ** 1.25
        m = 0.01 + weight * e.mean(axis=(1, 2), keepdims=True)
        np.testing.assert_allclose(found.sel(channel=name), np.sign(x) * scale * (m + 1) * e / (m + e), atol=1e-10)


def test_each_channel_goes_through_the_later_layers_by_itself(colour_model, respond, picture, oracle):
    reference = oracle("retina_v1")
    scenes = scenes_from_array(picture, transfer="srgb", layout="colour")
    found = respond(colour_model, scenes, precision="double")
    for channel, (constant, masking) in enumerate([(30, 0.005), (230, 0.00075), (350, 0.00075)]):
        brightness = found["brightness"][:, channel]
        local = reference.blur(brightness, 0.066)
        contrast = (brightness - local) / (constant + abs(local))
        # Masking is homogeneous, so a change of its constant is a change of its input's scale.
        v1 = reference.v1(reference.masked(contrast * (0.005 / masking) ** (1 / 1.5)))
        expected = {"contrast": contrast, "v1": v1, "dn": reference.dn(v1), "wc": np.sign(v1) * reference.wc_state(v1)}
        for node, values in expected.items():
            assert relative_error(found[node][:, channel], values) < 1e-5, (node, channel)


def test_black_gives_no_response(colour_model, respond):
    assert not respond(colour_model, scenes_from_array(np.zeros((40, 40, 3)), layout="colour"))["wc"].any()


def test_a_colour_result_survives_its_file(colour_model, tmp_path):
    result = colour_model.simulate(colour_model.stimuli(lit_chart("A", zoom=10), 2), compile=False)
    neurospec.save_result(result, tmp_path / "colour.nc")
    read = neurospec.open_result(tmp_path / "colour.nc")
    for name in result:
        assert read[name].identical(result[name])
    assert neurospec.loads(read.attrs["spec"]).graph.names == colour_model.graph.names


def test_an_inherited_input_goes_when_nothing_reads_it(colour_model):
    assert colour_model.graph.inputs == ("spectrum", "white")
    assert colour_model.with_parameters({"brightness.weight": 3}).graph.inputs == ("spectrum", "white")
    rewired = 'extends = "retina_v1_dn"\ninputs.light.shape = [32, 32]\nnodes.brightness.inputs.luminance = "light"'
    assert neurospec.loads(rewired).graph.inputs == ("light",)
    again = 'extends = "retina_v1_colour"\nnodes.doubled.equations = "out = 2 * luminance"'
    assert "luminance" in neurospec.loads(again).graph.inputs
