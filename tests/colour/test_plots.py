import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import neurospec
from neurospec.cli.main import app
from neurospec.plots import style
from neurospec.plots.scenes import assembled, plot_adaptation, plot_simulation
from neurospec.stimuli import scenes_from_array, tiles


def test_adaptation_shows_the_white_as_neutral():
    light = np.full((4, 4, 3), 0.2) * [1, 0.6, 0.2]
    (scene,) = scenes_from_array(light, layout="colour", white=(1, 0.6, 0.2))
    before, after = (axes.images[0].get_array()[0, 0] for axes in plot_adaptation(scene).axes)
    assert before[0] > before[1] > before[2] + 0.1
    np.testing.assert_allclose(after, 1.055 * 0.2 ** (1 / 2.4) - 0.055, atol=1e-3)


@pytest.mark.parametrize("side", [32, 35])
def test_tiles_are_put_back_in_place(colour_model, side):
    light = np.random.default_rng(0).random((2, 2 * side + 2, 3 * side, 3))
    grid = tiles(scenes_from_array(light, layout="nyxc"), side)
    result = colour_model.simulate(grid, ["white", "cones", "v1"], compile=False)
    whole = assembled([result], grid)
    assert list(whole) == ["cones", "v1"]
    np.testing.assert_allclose(whole.arrays["cones"][0], grid.scenes[0].cones[:, 1:-1], rtol=1e-6)
    band, tile = (r["v1"].isel(sample=k, coefficient=r["v1"].band == 2) for r, k in ((whole, 0), (result, 5)))
    np.testing.assert_array_equal(band.values.reshape(3, 2 * side, -1)[:, side:, -side:].reshape(3, -1), tile)


def test_tiles_of_plain_units_are_drawn_as_their_size():
    model = neurospec.load("three_pixel")
    grid = tiles(scenes_from_array(np.arange(1.0, 13).reshape(2, 6), white=1), (1, 3))
    figure = plot_simulation(model.simulate(grid, "luminance"), grid)
    expected = np.sqrt(np.mean(np.arange(1.0, 13).reshape(2, 2, 3) ** 2, axis=-1))
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), expected, rtol=1e-6)


def test_the_command_draws_all_tiles_under_the_adapted_scene(picture, tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(style, "save", lambda figure, path: figures.append(figure))
    monkeypatch.setattr("neurospec.simulation.run.BLOCK_BYTES", 1)
    Image.fromarray(np.tile(picture, (3, 4, 1))).save(path := tmp_path / "photo.png")
    words = ["simulate", "retina_v1_colour", str(path), "--sampling", "tiles", "--plot", str(tmp_path / "plot.png")]
    assert CliRunner().invoke(app, words).exit_code == 0
    shown = {axes.get_title(): axes.images[0].get_array() for axes in figures[0].axes}
    assert shown["opponent: T"].shape == (120, 160)
    np.testing.assert_allclose(shown["after Von Kries adaptation"][:40, :40], picture / 255, atol=1e-6)
