"""The manual's pictures, and what makes them legible."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import neurospec
from neurospec.lab.observers import observer_of
from neurospec.lab.threshold_table import combinations, tabulate
from neurospec.plots.movies import plot_frames
from neurospec.plots.thresholds import plot_thresholds

DOCS = Path(__file__).parents[1] / "docs"
RETINA = 'samples_per_degree = 8\ninputs.luminance.shape = [8, 8]\nnodes.cell.equations = "dx/dt = luminance - x"'


def test_a_legend_of_thresholds_names_the_masks():
    observer = observer_of(neurospec.loads(RETINA), criterion=0.1)
    masks = [None, "grating:frequency=2,contrast=0.1"]
    conditions = combinations(observer, ["grating:frequency=1"], masks, [0.01, 0.02, 0.04], [0.5])
    legend = plot_thresholds(tabulate(observer, conditions)).axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["no mask", "mask: grating, frequency 2, contrast 0.1"]


def test_the_frames_of_a_movie_have_borders():
    figure = plot_frames(neurospec.loads(RETINA).simulate(np.eye(8), "cell", time=[0, 1]))
    frames = [axes for axes in figure.axes if axes.images]
    assert len(frames) == 2
    assert all(axes.axison and side.get_visible() for axes in frames for side in axes.spines.values())


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    return importlib.import_module("draw_figures")


def test_only_a_picture_that_the_page_shows_and_draws_is_replaced(script, tmp_path):
    images, page = tmp_path / "images", tmp_path / "page.md"
    images.mkdir()
    for name in ("drawn.png", "kept.png"):
        (images / name).write_text("old")
    code = "from pathlib import Path\nfor name in ('drawn.png', 'unshown.png'): Path(name).write_text('new')"
    page.write_text(f"```python\n{code}\n```\n\n![a](images/drawn.png)\n\n![b](images/kept.png)\n")
    script.redraw(page)
    assert {path.name: path.read_text() for path in images.iterdir()} == {"drawn.png": "new", "kept.png": "old"}


def test_each_how_to_draws_all_its_pictures(script):
    pages = list((DOCS / "how-to").glob("*.md"))
    assert pages
    for page in pages:
        assert len(script.drawn_pictures(page)) == len(script.PICTURE.findall(page.read_text(encoding="utf-8"))) > 0
