import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import neurospec
from neurospec import InputError
from neurospec.analysis.quality import compare_images, measure_pairs
from neurospec.stimuli import ScoreList, read_scores, scenes_from_array


def scene(values, **options):
    return scenes_from_array(values, layout="colour" if values.ndim == 3 else None, **options)[0]


def display(codes):
    return scene(codes, transfer="srgb")


def spotted(picture):
    changed = picture.copy()
    changed[58:64, 98:104] //= 2
    return changed


def test_distances_are_those_of_the_hand_written_model(model, picture, oracle):
    pair = display(picture), display(spotted(picture))
    tiled = (s.luminance[2:82, 2:122].reshape(2, 40, 3, 40).swapaxes(1, 2).reshape(6, 40, 40) for s in pair)
    first, second = map(oracle("retina_v1").cascade, tiled)
    found = compare_images(model, *pair, compile=False)
    assert found.region == (2, 82, 2, 122)
    for node in ("brightness", "contrast", "masked", "v1", "dn", "wc"):
        assert found.distances[node] == pytest.approx(np.linalg.norm(first[node] - second[node]), rel=1e-3)


@pytest.mark.parametrize("sampling", ["tiles", "whole"])
@pytest.mark.parametrize("spec", ["retina_v1_wc", "retina_v1_colour", "three_pixel"])
def test_a_map_sums_to_the_squared_distance_and_peaks_at_the_change(spec, sampling, picture):
    model, pair = neurospec.load(spec), (display(picture), display(spotted(picture)))
    if (spec, sampling) == ("three_pixel", "whole"):
        with pytest.raises(InputError, match="3 units"):
            compare_images(model, *pair, sampling=sampling)
        return
    found = compare_images(model, *pair, sampling=sampling, compile=False)
    assert "wc" in found.maps and "white" not in found.maps
    for node, energy in found.maps.items():
        assert energy.sum() == pytest.approx(found.distances[node] ** 2)
        peak = np.add(np.unravel_index(energy.argmax(), energy.shape), found.region[::2])
        assert abs(peak - (60.5, 100.5)).max() < 9, node


def test_the_blocks_of_a_long_run_stay_in_step(model, picture, monkeypatch):
    pair = display(np.tile(picture, (3, 3, 1))), display(np.tile(spotted(picture), (3, 3, 1)))
    expected = compare_images(model, *pair, "v1", compile=False).maps["v1"]
    monkeypatch.setattr("neurospec.simulation.run.BLOCK_BYTES", 1)
    found = compare_images(model, *pair, "v1", compile=False).maps["v1"]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)  # other chunks round otherwise


def test_an_image_is_no_distance_from_itself(model, picture):
    found = compare_images(model, display(picture), display(picture), compile=False)
    assert set(found.distances.values()) == {0}
    assert found.baselines == {"PSNR": np.inf, "SSIM": 1}


@pytest.mark.parametrize("white", [None, "estimated", "0:9,0:9"])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_a_change_of_exposure_is_not_adapted_away(model, picture, white, channels):
    light = picture[..., 0] + 1.0
    first, second = scene(light, white=white), scene(np.multiply.outer(light / 2, np.ones(channels)), white=white)
    found = compare_images(model, first, second, "luminance", sampling="whole")
    assert found.distances["luminance"] == pytest.approx(np.linalg.norm(first.luminance) / 2, rel=1e-5)


def test_only_the_colour_model_sees_a_tint_of_equal_luminance(model, picture):
    grey = np.multiply.outer(picture[..., 1] / 255, np.ones(3))
    tint = np.array([1.2, 1, 1])
    first = scene(grey, white="estimated")
    second = scene(grey * tint / (1 + 0.2 * 0.21263901), white="estimated")
    blind = compare_images(model, first, second, "masked").distances["masked"]
    assert compare_images(neurospec.load("retina_v1_colour"), first, second, "masked").distances["masked"] > 1e3 * blind


def test_images_in_different_units_need_a_white(model, picture):
    codes = picture[..., 0]
    light = display(codes).luminance
    with pytest.raises(InputError, match="share no white"):
        compare_images(model, display(codes), scene(light))
    found = compare_images(model, display(codes), scene(light, white=1), "v1")
    assert found.distances["v1"] == 0
    assert found.baselines["PSNR"] > 200


def test_baselines_follow_their_definitions(model, picture):
    first, second = picture.astype(float), spotted(picture).astype(float)
    x, y = (image @ [0.299, 0.587, 0.114] for image in (first, second))
    mx, my, xx, yy, xy = (gaussian_filter(v, 1.5, radius=5)[5:-5, 5:-5] for v in (x, y, x * x, y * y, x * y))
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    index = (2 * mx * my + c1) * (2 * (xy - mx * my) + c2) / ((mx**2 + my**2 + c1) * (xx + yy - mx**2 - my**2 + c2))
    found = compare_images(model, display(picture), display(spotted(picture)), "luminance").baselines
    assert found == pytest.approx(
        {"PSNR": 10 * np.log10(255**2 / np.mean((first - second) ** 2)), "SSIM": index.mean()}
    )


def test_mistakes_are_named(model, picture):
    with pytest.raises(InputError, match=r"84×124 and .* 80×124"):
        compare_images(model, display(picture), display(picture[:80]))
    with pytest.raises(InputError, match="Did you mean 'masked'"):
        compare_images(model, display(picture), display(picture), "maskd")
    with pytest.raises(InputError, match="Unknown sampling"):
        compare_images(model, display(picture), display(picture), sampling="random")


def test_a_list_in_any_order_gives_each_pair_its_own_distance(model, tid):
    listed, order = read_scores(tid), [4, 0, 5, 2, 1, 3]
    pairs = ScoreList(*([paths[k] for k in order] for paths in (listed.reference, listed.distorted)), np.ones(6), "mos")
    found = measure_pairs(model, pairs, "v1").measures
    for k, pair in enumerate(zip(pairs.reference, pairs.distorted, strict=True)):
        alone = compare_images(model, *pair, "v1")
        assert {name: values[k] for name, values in found.items()} == alone.distances | alone.baselines


def test_a_missing_image_is_found_before_any_work(model, tid):
    pairs, done = read_scores(tid), []
    pairs.distorted[-1] = tid / "gone.bmp"
    with pytest.raises(InputError, match=r"gone\.bmp"):
        measure_pairs(model, pairs, advance=done.append)
    assert not done


def test_correlations_on_live(model, shared):
    agreement = measure_pairs(model, shared / "data/quality/scores.csv", compile=False).agreement()
    expected = {"luminance": 0.867, "masked": 0.921, "v1": 0.916, "dn": 0.899, "wc": 0.906, "PSNR": 0.881}
    assert {name: agreement.correlation(name).value for name in expected} == pytest.approx(expected, abs=0.002)
    assert agreement.correlation("SSIM").value == pytest.approx(0.880, abs=0.01)
    assert not agreement.higher_is_better
    assert agreement.difference("masked", "SSIM").low < 0


def test_files_in_different_units_are_not_compared(model, picture):
    light = display(picture[..., 0]).luminance
    deep = np.rint(light * 65535).astype(np.uint16)
    for pair in [(scene(deep), scene(light)), (display(picture[..., 0]), scene(deep, white=1))]:
        with pytest.raises(InputError, match="their units differ"):
            compare_images(model, *pair, "v1")
    assert compare_images(model, scene(deep), scene(deep.astype(float)), "v1").distances["v1"] == 0
    assert compare_images(model, scene(light, white=1), scene(deep, white=65535), "v1").baselines["PSNR"] > 80
